"""What a node has, what its settings keep back, and the `OutOf*` checks against the rest."""

import struct
from collections.abc import Iterable, Mapping

from numaward.model.decision import CauseCode, PlacedPod
from numaward.model.pod import (
    CPU,
    EPHEMERAL_STORAGE,
    HUGE_PAGES_PREFIX,
    MEMORY,
    PODS,
    Amounts,
    charged,
    is_extended,
)
from numaward.model.quantity import ZERO, Quantity
from numaward.model.settings import KubeletSettings
from numaward.placement.policy import StartupRefusal
from numaward.placement.refusal import OUT_OF, Refused, spelled
from numaward.placement.view import KubeletView, NodeView

_RESERVABLE = (CPU, MEMORY, EPHEMERAL_STORAGE, "pid")
_MEMORY_SIGNAL = "memory.available"
_SIGNALS = (
    *(_MEMORY_SIGNAL, "allocatableMemory.available", "pid.available"),
    *(f"{disk}.{what}" for disk in ("nodefs", "imagefs", "containerfs") for what in ("available", "inodesFree")),
)


def huge_page_bytes(pages: Mapping[int, int]) -> dict[str, int]:
    """The bytes of each huge page resource, given the number of pages by size."""
    return {_page_name(size): size * count for size, count in pages.items()}


def node_memory(node: NodeView) -> dict[str, int]:
    """The bytes of ordinary memory, and of each size of huge page, on a NUMA node."""
    pages = huge_page_bytes(node.huge_pages)
    return {MEMORY: node.memory_bytes - sum(pages.values())} | pages


def capacity(view: KubeletView) -> Amounts:
    units = {CPU: view.cpu_count, MEMORY: view.memory_bytes} | huge_page_bytes(view.huge_pages)
    return {resource: Quantity.of(count) for resource, count in units.items()}


def reservation(view: KubeletView, settings: KubeletSettings) -> Amounts:
    """The amounts that pods cannot have, as in `GetNodeAllocatableReservation`. Raises `StartupRefusal`."""
    _check_reservable(settings)
    total = capacity(view)
    kept = {name: settings.kube_reserved.get(name, ZERO) + settings.system_reserved.get(name, ZERO) for name in total}
    if settings.reserved_cpus:
        kept[CPU] = Quantity.of(len(settings.reserved_cpus))
    thresholds = {
        name: _eviction_threshold(name, text, view.memory_bytes) for name, text in settings.eviction_hard.items()
    }
    kept[MEMORY] += thresholds.get(_MEMORY_SIGNAL, ZERO)
    for resource, size in kept.items():
        if not ZERO <= size <= total[resource]:
            problem = f"{size} of {resource} is reserved, and the machine has {total[resource]}"
            raise StartupRefusal("reservation_too_large", problem, "correct kubeReserved or systemReserved")
    return kept


def allocatable(view: KubeletView, settings: KubeletSettings, kept: Amounts) -> dict[str, Quantity]:
    """The node's allocatable resources, as `nodestatus.MachineInfo` publishes them."""
    left = {resource: size - kept[resource] for resource, size in capacity(view).items()}
    left[MEMORY] = max(ZERO, left[MEMORY] - Quantity.of(sum(huge_page_bytes(view.huge_pages).values())))
    by_cores = settings.pods_per_core * view.cpu_count
    left[PODS] = Quantity.of(min(settings.max_pods, by_cores) if by_cores > 0 else settings.max_pods)
    return left


def requested(pods: Iterable[PlacedPod], resource: str) -> Quantity:
    return Quantity(sum([pod.charges.get(resource, 0) for pod in pods]))


def check_fit(request: Amounts, limits: Amounts, pods: Iterable[PlacedPod]) -> None:
    """Raises `Refused` as `noderesources.Fits` would, after `removeMissingExtendedResources` has trimmed the pod."""
    asked = {PODS: Quantity.of(1), CPU: ZERO, MEMORY: ZERO} | dict(sorted(request.items()))
    for resource, size in asked.items():
        if not size or (resource not in limits and (resource == EPHEMERAL_STORAGE or is_extended(resource))):
            continue
        used, limit = requested(pods, resource), limits.get(resource, ZERO)
        if charged(resource, size) > limit.milli - used.milli:
            size_text, used_text, limit_text = (spelled(resource, each) for each in (size, used, limit))
            message = f"requests {size_text} of {resource}, and other pods request {used_text} of {limit_text}"
            if not limit:
                message = f"requests {size_text} of {resource}, and the node has none"
            elif resource == PODS:
                message = f"the node already runs {used} pods, and allows {limit}"
            raise Refused(OUT_OF + resource, CauseCode.INSUFFICIENT, resource, message)


def _page_name(size: int) -> str:
    scales = (("Gi", 1 << 30), ("Mi", 1 << 20), ("Ki", 1 << 10), ("", 1))
    return next(f"{HUGE_PAGES_PREFIX}{size // scale}{suffix}" for suffix, scale in scales if size % scale == 0)


def _check_reservable(settings: KubeletSettings) -> None:
    for field, amounts in (("kubeReserved", settings.kube_reserved), ("systemReserved", settings.system_reserved)):
        for name, size in amounts.items():
            if name not in _RESERVABLE or size < ZERO:
                way_out = f"reserve only {', '.join(_RESERVABLE)}, and not below 0"
                raise StartupRefusal("reservation_not_allowed", f"{field} has {name}: {size}", way_out)


def _eviction_threshold(signal: str, text: str, total: int) -> Quantity:
    if signal not in _SIGNALS:
        problem = f'evictionHard has the unknown signal "{signal}"'
        raise StartupRefusal("bad_eviction_threshold", problem, f"write one of {', '.join(_SIGNALS)}")
    threshold = None if any(map(str.isspace, text)) else _share_or_size(text, total)
    if threshold is None:
        problem = f'evictionHard.{signal} is "{text}"'
        raise StartupRefusal("bad_eviction_threshold", problem, "write a positive quantity or a percentage")
    return threshold


def _share_or_size(text: str, total: int) -> Quantity | None:
    try:
        if text in ("0%", "100%"):  # both switch the threshold off
            return ZERO
        if text.endswith("%") and 0 <= (percent := float(text[:-1])) <= 100:
            return Quantity.of(int(total * _single_precision(_single_precision(percent) / 100)))
        if (threshold := Quantity.parse(text)) > ZERO:
            return threshold
    except ValueError:
        pass
    return None


def _single_precision(value: float) -> float:
    """The value as the 32-bit float of `parsePercentage`. reservedMemory must match the threshold to the byte."""
    return float(struct.unpack("f", struct.pack("f", value))[0])
