"""What the operator is told of containers that do not have the CPUs that they should."""

from collections.abc import Collection, Iterator

from numaward.enforcement.containers import Obstacle, TrackedContainer
from numaward.model.idset import EMPTY, IdSet
from numaward.model.machine import Machine


def obstacle_of(tracked: TrackedContainer) -> Obstacle | None:
    """Why the container lacks the exclusive CPUs that it should have, if it does."""
    if tracked.unaligned:
        return tracked.unaligned.obstacle
    return Obstacle.LEGACY_GPU if tracked.pin and len(tracked.pin) != tracked.exclusive_count else None


def overlaps(containers: Collection[TrackedContainer], machine: Machine) -> Iterator[tuple[TrackedContainer, IdSet]]:
    """Containers that may not be updated, with the exclusive CPUs of others that they can still run on."""
    pinned = IdSet.union(each.pin for each in containers)
    for each in containers:
        cpus = (each.container.resources.cpus or machine.online_cpus) & pinned
        if cpus and not each.pin and not each.updatable:
            yield each, cpus


def warnings(containers: Collection[TrackedContainer], machine: Machine, *, undo: bool) -> Iterator[str]:
    for each in containers:
        cpus = each.container.resources.cpus
        if each.unaligned:
            yield f"Container {each} runs in the shared pool, unpinned: {each.unaligned.message}."
        elif each.foreign:
            yield f"Container {each} got its cpuset from something else, and is left alone."
        elif obstacle_of(each):
            yield f"Container {each} was resized, but keeps CPUs {each.pin} for its GPUs' sake; recreate its pod."
        elif undo and not each.updatable and cpus not in (EMPTY, machine.online_cpus):
            yield f"Container {each} keeps CPUs {cpus} for its GPUs' sake; recreate its pod."
    for each, cpus in overlaps(containers, machine):
        why = "its cpuset is someone else's" if each.foreign else "an update could cut it off from its GPUs"
        yield f"Container {each} can still run on the exclusive CPUs {cpus}, since {why}; recreate its pod."
