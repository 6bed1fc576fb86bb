"""`distribute-cpus-across-numa` (KEP-2902): the CPUs that each node gives, as in `takeByTopologyNUMADistributed`.

The request is split evenly over as few nodes as can take it, and what does not divide is dealt out in turns. Of all
such splits the one that leaves the nodes' free CPUs most alike wins, and of equals the first. Nodes with as many CPUs
free are interchangeable, so only the first way to pick each sequence of sizes is tried.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from numaward.model.decision import CauseCode
from numaward.model.pod import CPU
from numaward.placement.cpu_packing import CpuPacker
from numaward.placement.policy import CpuOption
from numaward.placement.refusal import UNEXPECTED_ADMISSION_ERROR, Refused, amount
from numaward.placement.search import Budget


@dataclass(frozen=True)
class _Split:
    """The NUMA nodes that give CPUs, each named by its position in the packer's order."""

    members: list[int]  # each gives an equal share
    remainder: list[int]  # these give the rest, in turns


def spread(packer: CpuPacker, free: int, count: int, budget: Budget) -> int:
    """`count` CPUs, split evenly over NUMA nodes, or packed where no even split exists. Raises `Refused`."""
    nodes, step = packer.nodes_in_order(free), packer.step
    sizes = [(node & free).bit_count() for node in nodes]
    steps_per_node = math.ceil(math.ceil(packer.cpu_count / step) / packer.node_count)
    widths = range(math.ceil(count / step / steps_per_node), min(count // step, len(nodes)) + 1)
    for width in widths if count and count % step == 0 else ():
        share = count // width // step * step
        best, least = None, math.inf
        for split in _splits(sizes, count, width, share, step, budget):
            if best and not least and split.members != best.members:
                break
            portions = _portions(split, sizes, count, share, step)
            if _total(portions) == count:
                if (deviation := _deviation(sizes, portions)) < least:
                    best, least = split, deviation
            elif packer.faults.spread_hangs_on_half_cores:
                raise _fault(count, width, "counts half cores that it cannot take, and hangs")
        if best is None:
            continue
        if packer.faults.spread_overwrites_best_nodes:
            best = _overwritten_split(best, sizes, share + step)
        portions = _portions(best, sizes, count, share, step)
        if _total(portions) < count:
            raise _fault(count, width, "turns to a node with too few free, and fails or hangs")
        taken = 0
        for node, portion in portions:
            taken |= packer.pack(nodes[node] & free & ~taken, portion)
        return taken
    return packer.pack(free, count)


def _splits(sizes: Sequence[int], count: int, width: int, share: int, step: int, budget: Budget) -> Iterator[_Split]:
    """The splits over `width` nodes, including those whose remainder nodes have the CPUs, but not in whole steps."""
    rest = count - share * width
    for members in _distinct_picks([node for node, size in enumerate(sizes) if size >= share], width, sizes, budget):
        room = {node: sizes[node] - share for node in members if sizes[node] - share >= step}
        if not rest:
            yield _Split(members, [])
        elif sum(size - size % step for size in room.values()) >= rest:
            for takers in range(len(room), 0, -1):
                for remainder in _distinct_picks(list(room), takers, sizes, budget):
                    if sum(room[node] for node in remainder) >= rest:
                        yield _Split(members, remainder)


def _portions(split: _Split, sizes: Sequence[int], count: int, share: int, step: int) -> list[tuple[int, int]]:
    """The number of CPUs taken from each node, in the order of taking. A node that has too few gives nothing."""
    shares = {node: share for node in split.members if sizes[node] >= share}
    turns = (count - share * len(split.members)) // step
    room = {node: (sizes[node] - shares.get(node, 0)) // step for node in split.remainder}
    dealt = [(node, step) for lap in range(turns) for node in split.remainder if room[node] > lap]
    return [*shares.items(), *dealt[:turns]]


def _total(portions: list[tuple[int, int]]) -> int:
    return sum(portion for _, portion in portions)


def _fault(count: int, width: int, what: str) -> Refused:
    message = f"needs {amount(CPU, count)} from {width} NUMA nodes, where {CpuOption.ACROSS_NUMA} in the kubelet {what}"
    return Refused(UNEXPECTED_ADMISSION_ERROR, CauseCode.FRAGMENTED, CPU, message)


def _overwritten_split(best: _Split, sizes: Sequence[int], roomy: int) -> _Split:
    """The split that the kubelet really uses, after its search has written over the slices that hold the best one."""
    members = _overwritten(best.members, range(len(sizes)))
    return _Split(members, _overwritten(best.remainder, [node for node in best.members if sizes[node] >= roomy]))


def _overwritten(pick: list[int], candidates: Sequence[int]) -> list[int]:
    """The pick as `iterateCombinations` leaves it.

    Go doubles a full slice, so the 3rd, 5th, 9th... node starts a new buffer. The nodes after that one share the buffer
    with later picks, and end as the last candidates.
    """
    if len(pick) < 4:
        return pick
    safe = 2 ** int(math.log2(len(pick) - 1)) + 1
    return [*pick[:safe], *candidates[len(candidates) - len(pick) + safe :]]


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


def _deviation(sizes: Sequence[int], portions: list[tuple[int, int]]) -> float:
    """The `standardDeviation` of the nodes' remaining CPUs, rounded as upstream does, since that makes ties."""
    left = list(sizes)
    for node, portion in portions:
        left[node] -= portion
    mean = _three_places(sum(left) / len(left))
    return _three_places(math.sqrt(sum((size - mean) ** 2 for size in left) / len(left)))


def _three_places(value: float) -> float:
    return math.floor(value * 1000 + 0.5) / 1000
