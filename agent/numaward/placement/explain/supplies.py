"""Needed against free on each NUMA node, and who holds the rest, at the moment of a refusal."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence

from numaward.model.decision import ContainerPlacement, PlacedPod
from numaward.model.explanation import Holding, Share, Supply
from numaward.model.idset import IdSet
from numaward.model.pod import CPU, PODS, Container, Pod, is_memory
from numaward.model.quantity import ZERO, Quantity
from numaward.placement import capacity, cpu_manager
from numaward.placement.admission import Rejected
from numaward.placement.refusal import OUT_OF
from numaward.placement.state import Draft, lasting_memory


def supplies(rejected: Rejected) -> tuple[Supply, ...]:
    """The needed and the free amounts of each aligned resource, the one that blocked first."""
    draft, cause = rejected.draft, rejected.decision.cause
    if not cause or not cause.resource:
        return ()
    if str(rejected.decision.reason).startswith(OUT_OF):
        return (_whole_node(draft, cause.resource),)
    container = next((each for each in draft.pod.containers if each.name == cause.container), None)
    # What the pod's own earlier containers took is part of the picture.
    pods = [*draft.before.pods.values(), PlacedPod(draft.pod.ref, draft.placed)]
    found = [
        Supply(resource, needed, resource == cause.resource, tuple(_shares(draft, resource, pods)))
        for resource, needed in _aligned_needs(draft, container)
    ]
    return tuple(sorted(found, key=lambda supply: not supply.blocked))


def _whole_node(draft: Draft, resource: str) -> Supply:
    pods = list(draft.before.pods.values())
    total = draft.setup.allocatable.get(resource, ZERO)
    free = max(ZERO, total - capacity.requested(pods, resource))
    needed = Quantity.of(1) if resource == PODS else draft.pod.effective_request[resource]
    holders = _holders(pods, lambda pod: capacity.requested([pod], resource))
    return Supply(resource, needed, True, (Share(None, free, total, holders),))


def _aligned_needs(draft: Draft, container: Container | None) -> Iterator[tuple[str, Quantity]]:
    subject = Pod(draft.pod.ref, (container,)) if container else draft.pod
    if cpus := subject.peak(lambda each: cpu_manager.exclusive_count(draft, each)):
        yield CPU, Quantity.of(cpus)
    bound = draft.pinnable and draft.setup.policy.static_memory
    for resource, size in subject.aggregate(lambda resources: resources.requests).items():
        if resource in draft.setup.devices or (bound and is_memory(resource)):
            yield resource, size


def _shares(draft: Draft, resource: str, pods: Sequence[PlacedPod]) -> Iterator[Share]:
    setup = draft.setup
    if resource == CPU:
        for node, cpus in setup.node_cpus.items():
            yield _cpu_share(IdSet([node]), cpus - setup.reserved_cpus, draft.shared_cpus, pods)
    elif is_memory(resource):
        for node in draft.memory.allocatable.get(resource, {}):
            yield _memory_share(draft, resource, node, pods)
    else:
        for place in sorted({device.numa_nodes for device in setup.devices[resource]}, key=list):
            ids = {device.id for device in setup.devices[resource] if device.numa_nodes == place}
            yield _device_share(resource, place, ids, pods)


def _cpu_share(place: IdSet, cpus: IdSet, pool: IdSet, pods: Sequence[PlacedPod]) -> Share:
    holders = _holders(pods, lambda pod: Quantity.of(len(pod.cpus & cpus)))
    return Share(place, Quantity.of(len(cpus & pool)), Quantity.of(len(cpus)), holders)


def _memory_share(draft: Draft, resource: str, node: int, pods: Sequence[PlacedPod]) -> Share:
    def held(pod: PlacedPod) -> Quantity:
        blocks = lasting_memory(pod.containers)
        return Quantity.of(sum(b.size for b in blocks if b.resource == resource and node in b.numa_nodes))

    free, total = (Quantity.of(pools[resource][node]) for pools in (draft.memory.free, draft.memory.allocatable))
    return Share(IdSet([node]), free, total, _holders(pods, held))


def _device_share(resource: str, place: IdSet, ids: set[str], pods: Sequence[PlacedPod]) -> Share:
    def held(containers: Sequence[ContainerPlacement]) -> set[str]:
        return ids & {device.id for each in containers for device in each.devices if device.resource == resource}

    free = ids.difference(*(held(pod.containers) for pod in pods))
    holders = _holders(pods, lambda pod: Quantity.of(len(held(pod.containers))))
    return Share(place, Quantity.of(len(free)), Quantity.of(len(ids)), holders)


def _holders(pods: Sequence[PlacedPod], amount: Callable[[PlacedPod], Quantity]) -> tuple[Holding, ...]:
    holdings = [Holding(pod.ref, size) for pod in pods if (size := amount(pod))]
    return tuple(sorted(holdings, key=lambda holding: (-holding.amount.milli, holding.pod)))
