"""The `Static` memory manager's machine state: the free memory of each NUMA node, and the nodes' groups."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from numaward.model.decision import MemoryBlock
from numaward.model.idset import IdSet
from numaward.model.settings import MemoryCheckpoint

ByNode = Mapping[str, Mapping[int, int]]  # resource -> node id -> bytes


@dataclass(frozen=True)
class MemoryPools:
    allocatable: ByNode
    free: ByNode
    blocks: Mapping[int, int] = field(default_factory=dict)  # how many blocks touch each node that is in use
    groups: Mapping[int, IdSet] = field(default_factory=dict)  # for those nodes, the nodes of their latest block

    def taking(self, blocks: Iterable[MemoryBlock]) -> MemoryPools:
        """The pools without these blocks. A block fills its lowest node first, as in `updateMachineState`."""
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
        """The pools with these blocks back. `RemoveContainer` refills the lowest node first, whoever emptied it."""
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
        """Whether a block may span the nodes: not if it changes a group, as in `isAffinityViolatingNUMAAllocations`."""
        return all(self.groups.get(node, nodes) == nodes for node in nodes)

    def _copies(self) -> tuple[dict[str, dict[int, int]], Counter[int], dict[int, IdSet]]:
        return {resource: dict(pool) for resource, pool in self.free.items()}, Counter(self.blocks), dict(self.groups)


def checkpointed_pools(checkpoint: MemoryCheckpoint) -> MemoryPools:
    allocatable: dict[str, dict[int, int]] = {}
    free: dict[str, dict[int, int]] = {}
    for node, state in checkpoint.nodes.items():
        for resource, table in state.tables.items():
            allocatable.setdefault(resource, {})[node] = table.allocatable
            free.setdefault(resource, {})[node] = table.free
    in_use = {node: state for node, state in checkpoint.nodes.items() if state.blocks > 0}
    counts = {node: state.blocks for node, state in in_use.items()}
    return MemoryPools(allocatable, free, counts, {node: state.group for node, state in in_use.items()})
