"""Chooses the static policy's CPUs among the free ones, as `takeByTopologyNUMAPacked` does.

It takes the largest whole units that the request still covers (sockets and NUMA nodes, then cores) and fills up with
single CPUs. At every level it starts where the fewest CPUs are free, so that empty units stay whole for later pods.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial

from numaward.model.idset import IdSet
from numaward.placement.policy import CpuOption
from numaward.placement.releases import KubeletRelease
from numaward.placement.search import bits_of
from numaward.placement.view import KubeletView


@dataclass(frozen=True)
class _Level:
    """Sockets, NUMA nodes, caches or cores: the CPUs of each as bits, by ascending id."""

    units: tuple[int, ...]
    # The kubelet calls a socket or core whole when as many of its CPUs are free as the *average* one has. Where
    # sizes differ, it overlooks some whole ones and hands out CPUs that are taken. None: compare with the unit itself.
    assumed_size: int | None = None

    def by_free_cpus(self, free: int, near: int = -1) -> list[int]:
        touching = free & near
        return sorted((unit for unit in self.units if unit & touching), key=lambda unit: (unit & free).bit_count())

    def is_whole(self, unit: int, free: int) -> bool:
        return (unit & free).bit_count() == (self.assumed_size or unit.bit_count())


class CpuPacker:
    """The packing rules for one machine, on plain bit masks."""

    def __init__(self, view: KubeletView, options: frozenset[CpuOption], release: KubeletRelease) -> None:
        faults = release.faults

        def level(groups: Mapping[int, IdSet], count: int = 0) -> _Level:
            units = tuple(cpus.bits for _, cpus in sorted(groups.items()) if cpus)
            return _Level(units, view.cpu_count // count if faults.assumes_average_unit_size and count else None)

        self.options = options
        self.faults = faults
        self._rounds_cores_up = release.rounds_cache_cores_up
        self.threads_per_core = view.cpu_count // view.core_count
        self.step = self.threads_per_core if CpuOption.FULL_CORES in options else 1  # CPUs that go together
        self._nodes = level({node_id: node.cpus for node_id, node in view.nodes.items()})
        self._sockets = level(view.sockets, view.socket_count)
        self._caches = level(view.uncore_caches)
        self._cores = level(view.cores, view.core_count)
        self._cache_size = view.cpu_count // len(self._caches.units)
        nodes_hold_sockets = view.socket_count >= len(self._nodes.units)  # upstream: numaFirst, else socketsFirst
        self._outer, self._inner = (self._nodes, self._sockets) if nodes_hold_sockets else (self._sockets, self._nodes)
        self.node_count = len(self._nodes.units)
        self.cpu_count = sum(unit.bit_count() for unit in self._nodes.units)

    def pack(self, free: int, count: int) -> int:
        """`count` of the free CPUs, of which there must be enough."""
        stages: list[Callable[[int, int], int]] = [
            partial(self._whole_units, self._outer),
            partial(self._whole_units, self._inner),
        ]
        if CpuOption.BY_UNCORE_CACHE in self.options:
            stages.append(self._within_caches)
        if CpuOption.ACROSS_CORES in self.options:
            stages.append(self._in_id_order)
        else:
            stages += [self._whole_cores, self._core_by_core]
        taken = 0
        for stage in stages:
            if (missing := count - taken.bit_count()) > 0:
                taken |= stage(free & ~taken, missing)
        return taken

    def nodes_in_order(self, free: int) -> list[int]:
        return self._in_order(self._nodes, free)

    def whole_cores_of(self, cpus: int) -> int:
        return sum(core for core in self._cores.units if core & cpus)

    def _whole_units(self, level: _Level, free: int, count: int) -> int:
        return _take_whole(level, self._in_order(level, free), free, count)

    def _whole_cores(self, free: int, count: int) -> int:
        return _take_whole(self._cores, self._cores_in_order(free), free, count)

    def _core_by_core(self, free: int, count: int) -> int:
        return _first_cpus(self._cores_in_order(free), free, count)

    def _in_id_order(self, free: int, count: int) -> int:
        """CPUs in the order of `sortAvailableCPUsSpread` (KEP-4176). It spreads only if siblings' ids are far apart."""
        return _first_cpus(self._in_order(self._sockets, free), free, count)

    def _within_caches(self, free: int, count: int) -> int:
        """Whole uncore caches, then the rest from one cache if it fits exactly, as in `takeUncoreCache` (KEP-4800)."""
        caches = _nested(self.nodes_in_order(free), self._caches, free)
        taken = _take_whole(self._caches, caches, free, count) if count >= self._cache_size else 0
        free, count = free & ~taken, count - taken.bit_count()
        cores_needed = (math.ceil if self._rounds_cores_up else math.floor)(count / self.threads_per_core)
        for cache in caches if count else ():
            cpus = free & sum([core for core in self._cores.units if core & cache & free][:cores_needed])
            if self._rounds_cores_up and count % 2 and self.threads_per_core > 1 and cpus.bit_count() > count:
                cpus -= max(bits_of(cpus))  # the last core has a thread to spare
            if cpus.bit_count() == count:
                return taken | cpus
        return taken

    def _in_order(self, level: _Level, free: int) -> list[int]:
        outer = self._outer.by_free_cpus(free)
        return outer if level is self._outer else _nested(outer, level, free)

    def _cores_in_order(self, free: int) -> Iterator[int]:
        for unit in self._in_order(self._inner, free):
            yield from self._cores.by_free_cpus(free, unit)


def _nested(parents: Iterable[int], level: _Level, free: int) -> list[int]:
    return list(dict.fromkeys(unit for parent in parents for unit in level.by_free_cpus(free, parent)))


def _take_whole(level: _Level, units: Iterable[int], free: int, count: int) -> int:
    taken = 0
    for unit in units:
        if level.is_whole(unit, free) and unit.bit_count() <= count:
            taken |= unit
            count -= unit.bit_count()
            if not count:
                break
    return taken


def _first_cpus(units: Iterable[int], free: int, count: int) -> int:
    taken = 0
    for unit in units:
        taken |= sum(bits_of(unit & free)[: count - taken.bit_count()])
        if taken.bit_count() == count:
            break
    return taken
