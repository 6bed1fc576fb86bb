"""Who suffers first when a node runs out of memory: the kernel's OOM score, and the kubelet's order of eviction."""

from __future__ import annotations

from collections.abc import Mapping

from numaward.model.cluster.plan import Admission
from numaward.model.cluster.workloads import Workload
from numaward.model.pod import MEMORY, ContainerKind, Pod, Qos
from numaward.model.quantity import ZERO

_PROTECTED, _FIRST_TO_GO = -997, 1000
_CRITICAL_PRIORITY = 2_000_000_000
_MIRROR = "kubernetes.io/config.mirror"  # on the API server's copy of a static pod


def oom_scores(pod: Pod, priority_class: str, node_memory_bytes: int | None) -> dict[str, int | None]:
    """The scores of `GetContainerOOMScoreAdjust`. A Burstable pod's are None without the node's capacity."""
    if pod.qos is Qos.GUARANTEED or priority_class == "system-node-critical":
        return {each.name: _PROTECTED for each in pod.containers}
    if pod.qos is Qos.BEST_EFFORT or not node_memory_bytes:
        return {each.name: _FIRST_TO_GO if pod.qos is Qos.BEST_EFFORT else None for each in pod.containers}
    asked = {each.name: each.resources.requests.get(MEMORY, ZERO).units for each in pod.containers}
    unclaimed = 0
    if pod.resources and MEMORY in pod.resources.requests:
        unclaimed = (pod.resources.requests[MEMORY].units - pod.peak(lambda each: asked[each.name])) // len(asked)
    # A sidecar must not be killed before the apps that it serves.
    floor = min(asked[each.name] for each in pod.containers if each.kind is ContainerKind.APP)
    asked |= {each.name: max(asked[each.name], floor) for each in pod.containers if each.kind is ContainerKind.SIDECAR}
    counted = {name: size + unclaimed for name, size in asked.items()}
    return {name: min(999, max(3, 1000 - 1000 * size // node_memory_bytes)) for name, size in counted.items()}


def eviction_ranks(admissions: Mapping[Workload, Admission]) -> list[int | None]:
    """The order of `rankMemoryPressure`. A plan knows no usage, so it goes by which pods can pass their request."""

    def key(admission: Admission) -> tuple[bool, int, int]:
        pod = admission.pod
        parts = [each.resources for each in pod.containers if each.kind is not ContainerKind.INIT]
        parts = [pod.resources] if pod.resources and MEMORY in pod.resources.limits else parts
        capped = all(each.limits.get(MEMORY) and each.limits[MEMORY] == each.requests.get(MEMORY) for each in parts)
        return capped, admission.priority, pod.effective_request.get(MEMORY, ZERO).milli

    keys = [
        None if each.reason or each.priority >= _CRITICAL_PRIORITY or _MIRROR in workload.annotations else key(each)
        for workload, each in admissions.items()
    ]
    ranks = {each: rank for rank, each in enumerate(sorted({each for each in keys if each}), 1)}
    return [ranks[each] if each else None for each in keys]
