"""Latency traps: settings of a pod that pass every stage, and still slow it down."""

from collections.abc import Iterator

from numaward.model.cluster.plan import Admission, Trap
from numaward.model.pod import CPU, ContainerKind, Qos
from numaward.model.quantity import Quantity
from numaward.model.settings import DEFAULT_POLICY
from numaward.model.wording import some
from numaward.placement.explain.pinning import pin_faults
from numaward.placement.policy import read_policy
from numaward.placement.releases import DEFAULT_RELEASE

_PINNING = read_policy(DEFAULT_POLICY, DEFAULT_RELEASE)
_ONE_CPU = Quantity.of(1)


def traps(admission: Admission, pins: bool) -> Iterator[Trap]:
    """The pod's traps. `pins` is False where the cluster is known to pin nothing."""
    pod = admission.pod
    lasting = {each.name: each.resources for each in pod.containers if each.kind is not ContainerKind.INIT}
    imposed = {
        edit.container: edit
        for edit in admission.edits
        if edit.field == "limits.cpu"
        and edit.container in lasting
        and (edit.before is None or edit.after < edit.before)
    }
    if imposed:
        limits = some(f"{name} {lasting[name].limits[CPU]}" for name in imposed if name)
        rule = next(iter(imposed.values())).rule
        yield Trap(
            "injected_limit",
            f"it gets a CPU limit that it did not ask for ({limits}; {rule}), so bursts can be throttled",
        )
    faults = pin_faults(pod, _PINNING) if pins else ()
    large = [each.requests[CPU] for each in lasting.values() if each.requests.get(CPU, Quantity()) >= _ONE_CPU]
    pinned = pod.qos is Qos.GUARANTEED and pod.resources is None and any(size.is_whole for size in large)
    if len(faults) == 1 and large and not pinned:
        yield Trap(
            "nearly_pinned", f"it is one field away from exclusive CPUs: {faults[0].message} ({faults[0].field})"
        )
