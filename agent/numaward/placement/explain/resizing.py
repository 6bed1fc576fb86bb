"""Fixes for a refusal that change what the pod asks for."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from itertools import islice

from numaward.model.decision import Cause, CauseCode
from numaward.model.explanation import Fix, FixKind
from numaward.model.pod import CPU, HUGE_PAGES_PREFIX, ContainerKind, Pod, Qos, is_extended
from numaward.model.quantity import ZERO, Quantity
from numaward.model.wording import plural
from numaward.placement.explain.trials import Trials, changes_between, with_amount
from numaward.placement.state import NodeState

_Slot = tuple[str, str]  # container, resource
_MIB = 1 << 20
_MOST_SINGLE_CHANGES = 2


def resizing_fixes(node: NodeState, pod: Pod, cause: Cause, trials: Trials) -> tuple[list[Fix], list[Fix]]:
    """The mild fixes, and the drastic ones that take away more than half of a request."""
    mild: list[Fix] = []
    drastic: list[Fix] = []
    for edited, price in _edits(node, pod, cause, trials):
        if edited != pod and (placed := trials.placed(node, edited)):
            halved = any(_request(edited, slot).milli * 2 < _request(pod, slot).milli for slot in _slots(pod, cause))
            price = "the pod gets less than half of what it asked for" if halved else price
            changes = tuple(changes_between(pod, edited))
            fix = Fix(FixKind.MANIFEST, _summary(pod, edited), price, placed.containers, changes)
            (drastic if halved else mild).append(fix)
    return mild, drastic


def _edits(node: NodeState, pod: Pod, cause: Cause, trials: Trials) -> Iterator[tuple[Pod, str]]:
    if cause.code is CauseCode.PARTIAL_CORE:
        yield _in_whole_cores(pod, node.setup.packer.threads_per_core), "it reserves more of the node"
    if cause.code is CauseCode.TIED_TO_INIT:
        yield _with_shared_init_containers(pod), "the init containers run in the shared pool"
    # Pod-level resources bound the containers' and replace their sum, so no edit of a container alone is safe.
    slots = _slots(pod, cause) if pod.resources is None else []
    singles = filter(None, (_shrunk(node, pod, [slot], trials) for slot in slots))
    for smaller in list(islice(singles, _MOST_SINGLE_CHANGES)) or filter(None, [_shrunk(node, pod, slots, trials)]):
        yield smaller, "the pod gets less than it asked for"


def _slots(pod: Pod, cause: Cause) -> list[_Slot]:
    """The pod's requests as (container, resource): the blamed one first, then the larger before the smaller."""
    asked = [(each.name, name, size) for each in pod.containers for name, size in each.resources.requests.items()]
    asked.sort(key=lambda one: (one[1] != cause.resource, one[0] != cause.container, -one[2].milli))
    return [(container, resource) for container, resource, size in asked if size]


def _shrunk(node: NodeState, pod: Pod, slots: Sequence[_Slot], trials: Trials) -> Pod | None:
    """The pod with the slots cut to their least, then each grown back as far as is admitted, the blamed one last."""
    if trials.exhausted:
        return None
    candidates = {slot: _smaller_sizes(node, pod, slot) for slot in slots}
    edited = pod
    for slot, sizes in candidates.items():
        edited = with_amount(edited, *slot, Quantity(sizes[0])) if sizes else edited
    if not trials.placed(node, edited):
        return None
    for slot in reversed(slots):
        edited = _grown(node, edited, slot, _request(pod, slot), candidates[slot], trials)
    return edited


def _grown(node: NodeState, pod: Pod, slot: _Slot, original: Quantity, sizes: range, trials: Trials) -> Pod:
    def resized(milli: int) -> Pod:
        return with_amount(pod, *slot, Quantity(milli))

    def fails(milli: int) -> bool:
        return not trials.placed(node, resized(milli))

    if not sizes or not fails(original.milli):
        return resized(original.milli)
    # A larger request can pass where a smaller fails, so this finds an edge that passes, not always the highest.
    return resized(sizes[max(0, bisect_left(sizes, True, key=fails) - 1)])


def _smaller_sizes(node: NodeState, pod: Pod, slot: _Slot) -> range:
    """The smaller amounts worth asking for, in thousandths. Whole CPUs stay whole, and so stay pinned."""
    resource, asked = slot[1], _request(pod, slot)
    if resource == CPU:
        step = 1000 * node.setup.packer.step if asked.is_whole and pod.qos is Qos.GUARANTEED else 100
    elif resource.startswith(HUGE_PAGES_PREFIX):
        step = _page_size(resource).milli or asked.milli
    elif "/" in resource:
        step = 1000
    else:
        step = 1000 * _MIB * (1024 if asked.units > 16384 * _MIB else 16)
    most = min(asked.milli - 1, node.setup.allocatable.get(resource, asked).milli)
    return range(step, most + 1, step)


def _page_size(resource: str) -> Quantity:
    try:
        return max(ZERO, Quantity.parse(resource.removeprefix(HUGE_PAGES_PREFIX)))
    except ValueError:
        return ZERO


def _in_whole_cores(pod: Pod, threads: int) -> Pod:
    for container in pod.containers:
        if (cpus := container.resources.requests[CPU]).is_whole:
            pod = with_amount(pod, container.name, CPU, Quantity.of((cpus.units + threads - 1) // threads * threads))
    return pod


def _with_shared_init_containers(pod: Pod) -> Pod:
    for container in pod.containers:
        cpus = container.resources.requests.get(CPU, ZERO)
        if container.kind is ContainerKind.INIT and cpus and cpus.is_whole:
            pod = with_amount(pod, container.name, CPU, cpus - Quantity(100))
    return pod


def _request(pod: Pod, slot: _Slot) -> Quantity:
    return next(each.resources.requests[slot[1]] for each in pod.containers if each.name == slot[0])


def _summary(pod: Pod, edited: Pod) -> str:
    steps = [
        f"{_amount(resource, size)} instead of {old.resources.requests[resource]} in {old.name}"
        for old, new in zip(pod.containers, edited.containers, strict=True)
        for resource, size in new.resources.requests.items()
        if size != old.resources.requests[resource]
    ]
    return f"Ask for {', and '.join(steps)}"


def _amount(resource: str, size: Quantity) -> str:
    if resource == CPU:
        return f"{size} {plural(size.units, 'CPU')}" if size.is_whole else f"{size} of CPU"
    return f"{size} {resource}" if is_extended(resource) else f"{size} of {resource}"
