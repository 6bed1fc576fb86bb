"""The `Static` memory manager's books: what is free on each NUMA node, and which nodes are bound together."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from numaward.model.decision import MemoryBlock
from numaward.model.idset import IdSet

ByNode = Mapping[str, Mapping[int, int]]  # resource -> node id -> bytes


@dataclass(frozen=True)
class MemoryPools:
    allocatable: ByNode
    free: ByNode
    blocks: Mapping[int, int] = field(default_factory=dict)  # how many blocks touch each node that is in use
    groups: Mapping[int, IdSet] = field(default_factory=dict)  # for those nodes, the nodes of their latest block

    def taking(self, blocks: Iterable[MemoryBlock]) -> MemoryPools:
        """A block fills its lowest node first."""
        free, counts, groups = self._copies()
        for block in blocks:
            pool, missing = free.get(block.resource, {}), block.size
            for node in block.numa_nodes:
                counts[node] += 1
                groups[node] = block.numa_nodes
                if node in pool:
                    part = min(missing, pool[node])
                    pool[node] -= part
                    missing -= part
        return MemoryPools(self.allocatable, free, counts, groups)

    def returning(self, blocks: Iterable[MemoryBlock]) -> MemoryPools:
        """The kubelet does not remember a block's split: it refills the lowest node first, whoever emptied it."""
        free, counts, groups = self._copies()
        for block in blocks:
            pool, owed = free.get(block.resource, {}), block.size
            for node in block.numa_nodes:
                counts[node] -= 1
                if node in pool:
                    part = min(owed, self.allocatable[block.resource][node] - pool[node])
                    pool[node] += part
                    owed -= part
        in_use = +counts
        return MemoryPools(self.allocatable, free, in_use, {node: groups[node] for node in in_use})

    def may_span(self, nodes: IdSet) -> bool:
        """Nodes in use can be joined only exactly as they already are."""
        return all(self.groups.get(node, nodes) == nodes for node in nodes)

    def _copies(self) -> tuple[dict[str, dict[int, int]], Counter[int], dict[int, IdSet]]:
        return {resource: dict(pool) for resource, pool in self.free.items()}, Counter(self.blocks), dict(self.groups)
