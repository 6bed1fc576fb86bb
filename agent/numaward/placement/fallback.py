"""`best-effort`'s hint when no set of nodes is preferred by all, as `HintMerger.compare` chooses it.

The kubelet then takes, among all intersections of one hint from each resource, the one nearest in width to the widest
resource's narrowest hint. A set is such an intersection when every node outside it can be given up by some resource
that still meets its need without it. That is bin packing, so the search is bounded by the budget.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from numaward.placement.demand import Demand, Need
from numaward.placement.search import Budget, Distances, best_mask, bits_of, first_in_order


@dataclass(frozen=True)
class _Combination:
    """One choice, for each resource, between its open nodes and one of its closed sets."""

    common: int
    donors: tuple[Demand, ...]  # those that chose their open nodes, and so can give some up


def best_intersection(demands: Sequence[Demand], distances: Distances | None, budget: Budget) -> int | None:
    """The chosen intersection, or None where no hints intersect. A resource without any hint has no say."""
    offering = [(demand, mask) for demand in demands if (mask := demand.narrowest(budget))]
    if not offering:
        return None
    target = max(mask.bit_count() for _, mask in offering)
    combinations = _combinations([demand for demand, _ in offering])
    widest = max((combination.common.bit_count() for combination in combinations), default=0)
    for width in (*range(min(target, widest), 0, -1), *range(target + 1, widest + 1)):
        found = [best_mask(f.common, width, partial(_can_shed, f, budget), distances, budget) for f in combinations]
        if best := first_in_order(found, distances):
            return best
    return None


def _combinations(demands: Sequence[Demand]) -> list[_Combination]:
    combinations = [_Combination(-1, ())]
    for demand in demands:
        choices = [_Combination(mask, ()) for mask in demand.closed_sets]
        if demand.offers(demand.open_nodes):
            choices.append(_Combination(demand.open_nodes, (demand,)))
        for _ in demand.needs:  # memory and each size of huge page get their own copy of the same hints
            combinations = [
                _Combination(combination.common & choice.common, combination.donors + choice.donors)
                for combination in combinations
                for choice in choices
                if combination.common & choice.common
            ]
    return combinations


def _can_shed(combination: _Combination, budget: Budget, chosen: int, undecided: int, slots: int) -> bool:
    """Whether the donors can give up all common nodes but the chosen ones and `slots` of the undecided."""
    donors = [_Donor(demand) for demand in combination.donors]
    outside = [node for node in bits_of(combination.common & ~chosen) if all(node & donor.stocked for donor in donors)]
    # Those that must go come first, and the costly before the cheap: dead ends then show early.
    outside.sort(key=lambda node: (bool(node & undecided), -min((d.strain(node) for d in donors), default=0)))
    compulsory = sum(1 for node in outside if not node & undecided)
    dead_ends: set[object] = set()

    def shed(index: int, spared: int, slacks: tuple[_Slack, ...]) -> bool:
        rest = outside[index:]
        owed = max(compulsory - index, len(rest) - spared)
        if owed <= 0:
            return True
        key = (index, spared, slacks)
        if key in dead_ends:
            return False
        budget.spend(len(donors))
        if sum(d.most_it_can_give(held, rest) for d, held in zip(donors, slacks, strict=True)) >= owed:
            node = rest[0]
            for turn in sorted(range(len(donors)), key=lambda each: donors[each].strain(node)):
                after = donors[turn].without(slacks[turn], node)
                if after and shed(index + 1, spared, (*slacks[:turn], after, *slacks[turn + 1 :])):
                    return True
            if spared and index >= compulsory and shed(index + 1, spared - 1, slacks):
                return True
        dead_ends.add(key)
        return False

    return shed(0, slots, tuple(donor.start for donor in donors))


# What a donor can still spare of each need, and which nodes of its multi-node devices it has given up.
_Slack = tuple[tuple[int, ...], int]


class _Donor:
    def __init__(self, demand: Demand) -> None:
        self._needs = demand.conditions
        self._open = demand.open_nodes
        self.start: _Slack = tuple(need.within(self._open) - need.amount for need in self._needs), 0
        self.stocked = self._shared = 0
        for need in self._needs:
            for place, size in need.stock.items():
                self.stocked |= place if size else 0
                self._shared |= place if place.bit_count() > 1 else 0

    def strain(self, node: int) -> float:
        """The share of its spare stock that giving up the node would cost."""
        return max(n.stock.get(node, 0) / (spare + 1) for n, spare in zip(self._needs, self.start[0], strict=True))

    def without(self, slack: _Slack, node: int) -> _Slack | None:
        spares, gone = slack
        left = tuple(spare - self._loss(need, node, gone) for need, spare in zip(self._needs, spares, strict=True))
        return (left, gone | node & self._shared) if min(left) >= 0 else None

    def most_it_can_give(self, slack: _Slack, nodes: Sequence[int]) -> int:
        most = len(nodes)
        for need, spare in zip(self._needs, slack[0], strict=True):
            for count, cost in enumerate(sorted([need.stock.get(node, 0) for node in nodes])[:most]):
                spare -= cost
                if spare < 0:
                    most = count
                    break
        return most

    def _loss(self, need: Need, node: int, gone: int) -> int:
        if not node & self._shared:
            return need.stock.get(node, 0)
        return sum(size for place, size in need.stock.items() if place & self._open & ~gone == node)
