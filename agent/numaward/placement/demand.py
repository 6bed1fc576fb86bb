"""What a manager asks of the NUMA nodes, in place of its list of `TopologyHint`s.

The kubelet's managers list every set of nodes that would do: their hints. A `Demand` describes the same sets without
listing them, and is all that the merge knows of CPUs, memory or devices.
"""

import heapq
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from itertools import combinations
from operator import or_

from numaward.placement.search import Budget, Viable, ascending_masks, bits_of, first_in_order

Stock = Mapping[int, int]  # where (the bits of one node, or of several for a device on several) -> how much


@dataclass(frozen=True)
class Need:
    """An amount of one resource. A set of nodes meets the need when the stock that it touches comes to `amount`."""

    resource: str
    amount: int
    stock: Stock

    def within(self, nodes: int) -> int:
        return sum([size for place, size in self.stock.items() if place & nodes])

    def reachable(self, chosen: int, undecided: int, slots: int) -> bool:
        missing = self.amount - self.within(chosen)
        if missing > 0 and slots:
            missing -= sum([size for size, node in self._richest_first if node & undecided][:slots])
        return missing <= 0

    @cached_property
    def _richest_first(self) -> list[tuple[int, int]]:
        touched: dict[int, int] = {}
        for place, size in self.stock.items():
            for node in bits_of(place):
                touched[node] = touched.get(node, 0) + size
        return sorted(((size, node) for node, size in touched.items()), reverse=True)


def meeting(needs: Sequence[Need]) -> Viable:
    return lambda chosen, undecided, slots: all(need.reachable(chosen, undecided, slots) for need in needs)


def narrowest(needs: Sequence[Need], nodes: int, budget: Budget) -> int | None:
    """The first set of `nodes`, in the kubelet's order, that meets the needs."""
    if not nodes or any(need.within(nodes) < need.amount for need in needs):
        return None
    widths = range(1, nodes.bit_count() + 1)
    return next(mask for width in widths for mask in ascending_masks(nodes, width, meeting(needs), budget))


def fewest_nodes(needs: Sequence[Need], nodes: int, budget: Budget) -> int:
    """The preferred number of nodes: the fewest that meet the needs when empty, or all if no set does."""
    return (narrowest(needs, nodes, budget) or nodes).bit_count()


@dataclass(frozen=True)
class SocketRule:
    """`align-by-socket`: a set on exactly `count` sockets is preferred at any width, as in `isHintSocketAligned`."""

    count: int
    sockets: tuple[int, ...]  # the nodes of each

    def holds(self, mask: int) -> bool:
        return sum(1 for nodes in self.sockets if nodes & mask) == self.count

    def regions(self) -> Iterator[int]:
        return (reduce(or_, group, 0) for group in combinations(self.sockets, self.count))


@dataclass(frozen=True)
class Demand:
    needs: tuple[Need, ...]  # against what is free; several where memory and huge pages go together
    width: int  # sets of this many nodes are preferred
    open_nodes: int  # any subset of these is on offer if it meets the needs and the ties
    closed_sets: tuple[int, ...] = ()  # on offer too, but only whole: memory's groups
    ties: tuple[Need, ...] = ()  # a set must hold all that the pod's init containers left for reuse
    socket_rule: SocketRule | None = None

    @property
    def conditions(self) -> tuple[Need, ...]:
        return self.needs + self.ties

    def offers(self, mask: int) -> bool:
        if mask & ~self.open_nodes:
            return mask in self.closed_sets
        return all(need.within(mask) >= need.amount for need in self.conditions)

    def prefers(self, mask: int) -> bool:
        return mask.bit_count() == self.width or (self.socket_rule is not None and self.socket_rule.holds(mask))

    def narrowest(self, budget: Budget, containing: int = 0) -> int | None:
        members = [Need("node", 1, {node: 1}) for node in bits_of(containing)]
        closed = [mask for mask in self.closed_sets if mask & containing == containing]
        return first_in_order([narrowest([*self.conditions, *members], self.open_nodes, budget), *closed])

    def all_offers(self, budget: Budget) -> Iterator[int]:
        """Every set on offer, narrowest first. They come lazily, since there can be billions."""
        for width in range(1, max(map(int.bit_count, (self.open_nodes, *self.closed_sets))) + 1):
            closed = sorted(mask for mask in self.closed_sets if mask.bit_count() == width)
            yield from heapq.merge(closed, ascending_masks(self.open_nodes, width, meeting(self.conditions), budget))


def tie(resource: str, stock: Stock) -> tuple[Need, ...]:
    return (Need(resource, sum(stock.values()), stock),) if any(stock.values()) else ()
