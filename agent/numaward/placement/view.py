"""The kubelet's picture of a machine, which on odd hardware is not the kernel's."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

from numaward.model.idset import IdSet


@dataclass(frozen=True)
class NodeView:
    cpus: IdSet
    memory_bytes: int  # huge pages included; 0 where the capture does not say
    huge_pages: Mapping[int, int]  # page size in bytes -> pages
    distances: tuple[int, ...] | None  # the `distance` file as written: by position, not by node id


@dataclass(frozen=True)
class KubeletView:
    nodes: Mapping[int, NodeView]  # every node, those without CPUs too; all groups ascend by id
    sockets: Mapping[int, IdSet]
    uncore_caches: Mapping[int, IdSet]
    cores: Mapping[int, IdSet]  # a core's id is its lowest CPU
    # The kubelet's own counts, which can exceed what the groups above hold.
    cpu_count: int
    core_count: int
    socket_count: int
    memory_bytes: int
    huge_pages: Mapping[int, int]  # of the whole machine
