"""How JSON spells the values that several commands print."""

from collections.abc import Sequence
from datetime import UTC, datetime

from numaward.model.decision import Cause
from numaward.model.gaps import Gap
from numaward.model.idset import IdSet
from numaward.model.pod import Amounts, Resources


def kernel_list(ids: IdSet | None) -> str | None:
    return None if ids is None else str(ids)


def rfc3339(unix_time: float) -> str:
    return datetime.fromtimestamp(unix_time, UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def amounts_json(amounts: Amounts) -> dict[str, str]:
    return {resource: str(size) for resource, size in amounts.items()}


def resources_json(resources: Resources) -> dict[str, dict[str, str]]:
    return {"requests": amounts_json(resources.requests), "limits": amounts_json(resources.limits)}


def unchecked_json(gaps: Sequence[Gap]) -> dict[str, object]:
    return {"unchecked": [str(gap) for gap in gaps], "unchecked_codes": [gap.code for gap in gaps]}


def cause_json(cause: Cause | None) -> dict[str, object] | None:
    return None if cause is None else {"code": cause.code, "resource": cause.resource, "container": cause.container}
