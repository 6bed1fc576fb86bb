"""What counts as a right answer, as blaming a bystander, as a cure, and as a run that passes."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from numaward.model.findings import Rule
from trials.cures import Finding
from trials.scenes import BYSTANDER, NEIGHBOUR, VICTIM, Scene

WANTED_RATIO = 0.95


@dataclass(frozen=True)
class Score:
    healthy: bool
    right: bool
    first: str | None
    bystander_blamed: bool
    cured: bool | None = None  # None: the advice was not tried


def score(scene: Scene, findings: Sequence[Finding]) -> Score:
    """Right if the first stories are the faults that were made, in any order. Without a fault, there must be none."""
    told = causes(scene, findings)
    leading = told[: len(scene.faults) or None]
    right = sorted(each["rule"] for each in leading) == sorted(scene.faults)
    right &= all(map(_of_victim, leading))
    if scene.blames:
        right &= all(NEIGHBOUR in str(each["culprit"]) for each in leading)
    blamed = any(BYSTANDER in str([each[key] for key in ("culprit", "summary", "advice", "change")]) for each in told)
    return Score(not scene.faults, right, told[0]["rule"] if told else None, blamed)


def causes(scene: Scene, findings: Sequence[Finding]) -> list[Finding]:
    """The finding that opens each story. Of `info`, only the one rule counts that is never more, and only if made."""
    graver = [each for each in findings if each["severity"] != "info" and not each["caused_by"]]
    return graver + [each for each in findings if each["rule"] == Rule.NOT_PINNED and Rule.NOT_PINNED in scene.faults]


def remaining(scene: Scene, findings: Sequence[Finding]) -> list[Finding]:
    """The faults that are still found, be it as the effect of something else."""
    made = (each for each in findings if each["rule"] in scene.faults and _of_victim(each))
    return [each for each in made if each["severity"] != "info" or each["rule"] == Rule.NOT_PINNED]


def shortfalls(scores: Sequence[Score]) -> list[str]:
    """Why the run fails. It passes if there is nothing."""
    faults = [each for each in scores if not each.healthy]
    missed = sum(not each.right for each in faults)
    counts = {
        f"of {len(faults)} faults were not named first": missed * (len(faults) - missed < WANTED_RATIO * len(faults)),
        "healthy workloads got a warning": sum(each.healthy and not each.right for each in scores),
        "trials blamed a bystander": sum(each.bystander_blamed for each in scores),
        "findings outlasted their advice": sum(each.cured is False for each in scores),
    }
    return [f"{count} {what}" for what, count in counts.items() if count]


def _of_victim(finding: Finding) -> bool:
    return finding["pod"] is None or finding["pod"].startswith(VICTIM)
