"""`distribute-cpus-across-numa`: how many CPUs each NUMA node gives.

The request is split evenly over as few nodes as can take it, and what does not divide is dealt out in turns. Of all
such splits the one that leaves the nodes' free CPUs most alike wins, and of equals the first. Nodes with as many CPUs
free are interchangeable, so only the first way to pick each sequence of sizes is tried.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence

from numaward.placement.cpu_packing import CpuPacker
from numaward.placement.search import Budget


def spread(packer: CpuPacker, free: int, count: int, step: int, budget: Budget) -> int:
    """`step` CPUs stay together: one, or a core's under `full-pcpus-only`. Packs where no even split exists."""
    nodes = packer.nodes_in_order(free)
    sizes = [(node & free).bit_count() for node in nodes]
    steps_per_node = math.ceil(math.ceil(packer.cpu_count / step) / packer.node_count)
    widths = range(math.ceil(count / step / steps_per_node), min(count // step, len(nodes)) + 1)
    for width in widths if count and count % step == 0 else ():
        splits = _splits(sizes, count, width, step, budget)
        best = min(splits, key=lambda split: _unevenness(sizes, split), default=None)
        if best:
            taken = 0
            for node, portion in best:
                taken |= packer.pack(nodes[node] & free & ~taken, portion)
            return taken
    return packer.pack(free, count)


_Split = list[tuple[int, int]]  # (position of a node, CPUs), in the order of taking


def _splits(sizes: Sequence[int], count: int, width: int, step: int, budget: Budget) -> Iterator[_Split]:
    share = count // width // step * step
    turns = (count - share * width) // step
    for members in _distinct_picks([node for node, size in enumerate(sizes) if size >= share], width, sizes, budget):
        even = [(node, share) for node in members]
        room = {node: (sizes[node] - share) // step for node in members if sizes[node] - share >= step}
        if not turns:
            yield even
        elif sum(room.values()) >= turns:
            for takers in range(len(room), 0, -1):
                for circle in _distinct_picks(list(room), takers, sizes, budget):
                    if sum(room[node] for node in circle) >= turns:
                        dealt = [node for lap in range(turns) for node in circle if room[node] > lap][:turns]
                        yield even + [(node, step) for node in dealt]


def _distinct_picks(nodes: Sequence[int], count: int, sizes: Sequence[int], budget: Budget) -> Iterator[list[int]]:
    """Combinations in their usual order, without those whose sizes repeat an earlier one's."""
    if not count:
        budget.spend()
        yield []
        return
    tried = set()
    for index, node in enumerate(nodes[: max(0, len(nodes) - count + 1)]):
        if sizes[node] not in tried:
            tried.add(sizes[node])
            for rest in _distinct_picks(nodes[index + 1 :], count - 1, sizes, budget):
                yield [node, *rest]


def _unevenness(sizes: Sequence[int], split: _Split) -> float:
    """The standard deviation of what is left, as coarsely as the kubelet has it: its rounding makes ties."""
    left = list(sizes)
    for node, portion in split:
        left[node] -= portion
    mean = _three_places(sum(left) / len(left))
    return _three_places(math.sqrt(sum((size - mean) ** 2 for size in left) / len(left)))


def _three_places(value: float) -> float:
    return math.floor(value * 1000 + 0.5) / 1000
