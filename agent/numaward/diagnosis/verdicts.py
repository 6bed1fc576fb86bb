"""How a rule ends without a finding, and the wording that all rules share."""

from dataclasses import dataclass
from typing import NamedTuple, TypeVar

from numaward.model.findings import Advice, Evidence, NodePresence, Severity, Subject

_Value = TypeVar("_Value")


class Unknown(Exception):
    """Raised wherever an input is missing; the rule that needed it is then not measurable."""


class RuledOut(NamedTuple):
    reason: str
    noteworthy: bool = False


@dataclass(frozen=True, slots=True)
class Found:
    severity: Severity
    weight: float
    summary: str
    evidence: Evidence
    sources: tuple[str, ...]
    advice: Advice
    numa_map: tuple[NodePresence, ...] = ()
    culprit: Subject | None = None
    subject: Subject | None = None  # where a rule about the node can tell whom it concerns


Outcome = Found | RuledOut


def known(value: _Value | None, missing: str) -> _Value:
    if value is None:
        raise Unknown(missing)
    return value


def reaches(value: float, threshold: float) -> bool:
    """Whether a value is at or above its threshold, allowing for a rounding error."""
    return value >= threshold * (1 - 1e-9)


def graded(value: float, severe_from: float) -> Severity:
    return Severity.SEVERE if reaches(value, severe_from) else Severity.WARNING


def percent(ratio: float) -> str:
    return f"{ratio:.1%}" if 0 < ratio < 0.0095 else f"{ratio:.0%}"


def duration(seconds: float) -> str:
    return f"{seconds:.1f} s" if seconds >= 0.9995 else f"{seconds * 1000:.3g} ms"


def size(count: float) -> str:
    return f"{count / (1 << 30):.1f} GiB" if count >= 1 << 30 else f"{count / (1 << 20):.0f} MiB"


def cores(count: float) -> str:
    return f"{round(count, 3 if count < 0.1 else 2):g} CPU{'s' * (count > 1)}"
