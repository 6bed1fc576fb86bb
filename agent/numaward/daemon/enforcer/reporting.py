"""What the rest of the agent, and through it the operator, learns of enforcement. Pure."""

from __future__ import annotations

from collections.abc import Collection, Iterator

from numaward.daemon.metrics import catalogue as families
from numaward.daemon.metrics.catalogue import Series
from numaward.enforcement.containers import Live
from numaward.model.decision import ContainerPlacement
from numaward.model.idset import EMPTY, IdSet
from numaward.model.machine import Machine
from numaward.model.observation import ContainerKey


def pins(live: Collection[Live], machine: Machine) -> dict[ContainerKey, ContainerPlacement]:
    return {
        each.key: ContainerPlacement(each.container.name, cpus=each.pin, numa_nodes=machine.nodes_of(each.pin))
        for each in live
        if each.pin
    }


def overlaps(live: Collection[Live], machine: Machine) -> Iterator[tuple[Live, IdSet]]:
    """Containers that may not be updated, with the exclusive CPUs of others that they can still run on."""
    pinned = IdSet.union(each.pin for each in live)
    for each in live:
        if not (each.pin or each.updatable) and (
            cpus := (each.container.resources.cpus or machine.online_cpus) & pinned
        ):
            yield each, cpus


def warnings(live: Collection[Live], machine: Machine, *, undo: bool) -> Iterator[str]:
    for each in live:
        if each.unaligned:
            yield f"Container {each} runs in the shared pool, unpinned: {each.unaligned.message}."
        elif each.foreign:
            yield f"Container {each} got its cpuset from something else, and is left alone."
        elif undo and not each.updatable and each.container.resources.cpus not in (EMPTY, machine.online_cpus):
            yield f"Container {each} keeps CPUs {each.container.resources.cpus} for its GPUs' sake; recreate its pod."
    for each, cpus in overlaps(live, machine):
        why = "its cpuset is someone else's" if each.foreign else "an update could cut it off from its GPUs"
        yield f"Container {each} can still run on the exclusive CPUs {cpus}, since {why}; recreate its pod."


def container_series(live: Collection[Live], machine: Machine) -> tuple[Series, ...]:
    unaligned = {each.key: each.unaligned.obstacle for each in live if each.unaligned}
    overlapping = {each.key: len(cpus) for each, cpus in overlaps(live, machine)}
    return (
        Series.of(families.UNALIGNED, [((*key, str(obstacle)), 1) for key, obstacle in unaligned.items()]),
        Series.of(families.OVERLAP, overlapping.items()),
    )
