"""Brings the ledger and the runtime's list of containers together, without moving one that is pinned. Pure."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

from numaward.enforcement.booking import Scene, adopt, book, booked_cpus, held_by_nri
from numaward.enforcement.containers import Live, Obstacle, Unaligned
from numaward.enforcement.targets import memory_nodes, settled
from numaward.model.idset import EMPTY, IdSet
from numaward.model.machine import Machine
from numaward.model.runtime import ContainerState, RuntimeContainer, RuntimePod
from numaward.state.published import AllocatorState

_LEGACY = Unaligned(Obstacle.LEGACY_GPU, "it started without the agent, and an update could cut it off from its GPUs")


def reconcile(
    state: AllocatorState, scene: Scene, existing_pods: Collection[str], fault: Unaligned | None = None
) -> tuple[AllocatorState, list[Live]]:
    """`existing_pods` are UIDs that keep their CPUs even without a container. With a `fault`, nothing new is pinned."""
    state, live = _recognise(state, scene, existing_pods)
    scene = replace(scene, live=live)
    # Those with CPUs go first, and so cannot lose them to a newcomer.
    for index in sorted(range(len(live)), key=lambda index: not live[index].pin):
        each = live[index]
        if not each.in_pinnable_pod:
            continue
        if fault or not each.updatable:
            outcome = each.pin or ((fault or _LEGACY) if each.deserved else EMPTY)
        else:
            state, outcome = book(state, scene, each)
        live[index] = settled(each, outcome, scene.machine)
    return state, live


def hand_back(state: AllocatorState, scene: Scene) -> tuple[AllocatorState, list[Live]]:
    """No container keeps a pin, and the ledger keeps nothing of NRI's."""
    _, live = _recognise(state, scene, ())
    freed = [settled(each, EMPTY, scene.machine) if each.updatable else each for each in live]
    return state.without(held_by_nri(state)), freed


def _recognise(
    state: AllocatorState, scene: Scene, existing_pods: Collection[str]
) -> tuple[AllocatorState, list[Live]]:
    """Tell apart the containers that are pinned, those in a shared pool, and those that are someone else's."""
    live = list(scene.live)
    scene = replace(scene, live=live)
    ever_held = IdSet.union(each.placed.cpus for each in state.allocations)
    present = {each.pod.ref.uid for each in live}.union(existing_pods)
    state = state.without({key for key, uid in held_by_nri(state).items() if uid not in present})
    for index, each in enumerate(live):
        if (cpus := each.container.resources.cpus) and cpus == booked_cpus(state, each):
            live[index] = _pinned(each, scene.machine)
    users = Counter(each.container.resources.cpus for each in live)
    for index, each in enumerate(live):
        cpus = each.container.resources.cpus
        alone = not each.pin and cpus and len(cpus) == each.deserved and users[cpus] == 1
        if alone and (adopted := adopt(state, scene, each, cpus)):
            state, live[index] = adopted, _pinned(each, scene.machine)
    for index, each in enumerate(live):
        spec = each.container.resources
        if each.pin or each.foreign or not spec.cpus:
            continue
        if spec.cpus <= ever_held or len(spec.cpus) == spec.whole_cpus:  # a pin that cannot stay
            live[index] = replace(each, mems=_bound_memory(each, scene.machine))
        elif not each.familiar and not _may_be_pool(spec.cpus, state, ever_held):
            live[index] = replace(each, foreign=True)
        elif spec.mems == memory_nodes(scene.machine):  # set free, by an update that may have been lost
            live[index] = replace(each, mems=spec.mems)
    return state, live


def _may_be_pool(cpus: IdSet, state: AllocatorState, ever_held: IdSet) -> bool:
    """Nothing marks a cpuset as ours. But a pool has the reserved CPUs, or failing that all those that were free."""
    if state.node is None:
        return True
    reserved = state.node.setup.reserved_cpus & state.node.setup.pool_cpus
    return not reserved or bool(cpus & reserved) or state.node.free_cpus - ever_held <= cpus


def _pinned(live: Live, machine: Machine) -> Live:
    return replace(live, pin=live.container.resources.cpus, mems=_bound_memory(live, machine))


def _bound_memory(live: Live, machine: Machine) -> IdSet:
    spec = live.container.resources
    return spec.mems if spec.mems <= machine.nodes_of(spec.cpus) else EMPTY


def as_live(
    pods: Sequence[RuntimePod],
    containers: Sequence[RuntimeContainer],
    known: Mapping[str, Live],
    existing_pods: Collection[str],
) -> list[Live]:
    """A runtime that restarted between a container's creation and its start lists it as created until it is removed.

    No `existing_pods` at all means that the cgroups do not tell.
    """
    by_id = {pod.id: pod for pod in pods}
    listed = [
        Live(
            by_id[each.sandbox_id], each, foreign=each.id in known and known[each.id].foreign, familiar=each.id in known
        )
        for each in containers
        if each.state is not ContainerState.STOPPED and each.sandbox_id in by_id
    ]
    running = {each.slot for each in listed if each.container.state is not ContainerState.CREATED}

    def abandoned(each: Live) -> bool:
        return each.slot in running or bool(existing_pods and each.pod.ref.uid not in existing_pods)

    return [each for each in listed if each.container.state is not ContainerState.CREATED or not abandoned(each)]
