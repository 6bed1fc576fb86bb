"""The topology manager's policies (KEP-693): from all managers' demands to one hint, as in `HintMerger.Merge`.

The kubelet intersects every combination of one hint from each resource. A combination is preferred only when all its
hints are the same preferred set, so that set is searched for directly. Only `best-effort` needs more.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

from numaward.model.decision import CauseCode, Hint
from numaward.model.idset import IdSet
from numaward.model.pod import is_memory
from numaward.placement.demand import Demand, Need, meeting
from numaward.placement.fallback import best_intersection
from numaward.placement.policy import TopologyPolicy
from numaward.placement.refusal import TOPOLOGY_AFFINITY_ERROR, Refused, amount, figure
from numaward.placement.search import Budget, Distances, best_mask, bits_of, first_in_order


def merge(
    demands: Sequence[Demand], policy: TopologyPolicy, all_nodes: int, distances: Distances | None, budget: Budget
) -> Hint:
    """The merged hint. `distances` is given only under `prefer-closest-numa-nodes`. Raises `Refused`."""
    single = policy is TopologyPolicy.SINGLE_NUMA_NODE
    mask = _preferred(demands, single, None if single else distances, budget) if demands else all_nodes
    if mask is not None:
        return Hint(None if single and mask == all_nodes else IdSet.from_bits(mask), preferred=True)
    if policy is TopologyPolicy.BEST_EFFORT:
        return Hint(IdSet.from_bits(best_intersection(demands, distances, budget) or all_nodes), preferred=False)
    raise _blame(demands, single, budget)


def _preferred(demands: Sequence[Demand], single: bool, distances: Distances | None, budget: Budget) -> int | None:
    """The best set that every demand both offers and prefers."""
    common = -1
    for demand in demands:
        common &= demand.open_nodes
    has_stock = meeting([need for demand in demands for need in demand.conditions])

    def acceptable(mask: int) -> bool:
        return all(demand.prefers(mask) and demand.offers(mask) for demand in demands)

    def viable(chosen: int, undecided: int, slots: int) -> bool:
        return has_stock(chosen, undecided, slots) if slots else acceptable(chosen)

    for width in _widths(demands, single):
        found = [best_mask(common & region, width, viable, distances, budget) for region in _regions(demands, width)]
        found += [m for demand in demands for m in demand.closed_sets if m.bit_count() == width and acceptable(m)]
        if best := first_in_order(found, distances):
            return best
    return None


def _widths(demands: Sequence[Demand], single: bool) -> Sequence[int]:
    fixed = {demand.width for demand in demands if demand.socket_rule is None} | ({1} if single else set())
    if fixed:
        return list(fixed) if len(fixed) == 1 else []
    return range(demands[0].width, demands[0].open_nodes.bit_count() + 1)


def _regions(demands: Sequence[Demand], width: int) -> Iterator[int]:
    """The sets of nodes to search within. Past its own width, `align-by-socket` prefers only sets on few sockets."""
    for demand in demands:
        if demand.socket_rule and demand.width != width:
            return demand.socket_rule.regions()
    return iter([-1])


def _blame(demands: Sequence[Demand], single: bool, budget: Budget) -> Refused:
    """The refusal, which names a resource that fails by itself, or else what keeps the resources apart."""
    for demand in demands:
        if not _preferred([demand], single, None, budget):
            return _blame_one(demand, single, budget)
    if len({demand.width for demand in demands}) > 1:
        widest = max(demands, key=lambda demand: demand.width)
        widths = ", ".join(f"{_wanted(demand)}: {demand.width}" for demand in demands)
        message = f"its resources need different numbers of NUMA nodes ({widths}), and the policy wants one set for all"
        return Refused(TOPOLOGY_AFFINITY_ERROR, CauseCode.MIXED_WIDTHS, widest.needs[0].resource, message)
    if _preferred([replace(demand, ties=()) for demand in demands], single, None, budget):
        return _tied(next(demand for demand in demands if demand.ties))
    # The scarcest resource is the one most worth freeing.
    scarcest = max((need for demand in demands for need in demand.needs), key=lambda n: n.amount / (n.within(-1) or 1))
    message = f"{' and '.join(map(_wanted, demands))} are each free somewhere, but not on the same NUMA nodes"
    return Refused(TOPOLOGY_AFFINITY_ERROR, CauseCode.NO_COMMON_NODE, scarcest.resource, message)


def _blame_one(demand: Demand, single: bool, budget: Budget) -> Refused:
    def refused(code: CauseCode, need: Need, why: str) -> Refused:
        return Refused(TOPOLOGY_AFFINITY_ERROR, code, need.resource, f"needs {amount(need.resource, need.amount)}{why}")

    width = 1 if single else demand.width
    short = next((need for need in demand.needs if not need.reachable(0, -1, width)), None)
    need = short or demand.needs[0]
    free = figure(need.resource, need.within(-1))
    if need.within(-1) < need.amount:
        return refused(CauseCode.INSUFFICIENT, need, f", and all NUMA nodes together have {free} free")
    if single and demand.width > 1:
        return refused(CauseCode.TOO_WIDE, need, " on one NUMA node, and no node is that large")
    if demand.ties and _preferred([replace(demand, ties=())], single, None, budget):
        return _tied(demand)
    where = "one NUMA node" if width == 1 else f"{width} NUMA nodes"
    if not short and is_memory(need.resource):
        everywhere = replace(demand, open_nodes=sum(need.stock), closed_sets=())
        if _preferred([everywhere], single, None, budget):
            why = f" on {where}; nodes with that much free hold memory of pods that span other nodes than it would"
            return refused(CauseCode.MEMORY_GROUPS, need, why)
    nodes = bits_of(sum({bit for place in need.stock for bit in bits_of(place)}))
    most = figure(need.resource, max(map(need.within, nodes), default=0))
    return refused(CauseCode.FRAGMENTED, need, f" on {where}; {free} free in all, but at most {most} on any one")


def _tied(demand: Demand) -> Refused:
    need, (tie,) = demand.needs[0], demand.ties
    nodes = IdSet.union(IdSet.from_bits(place) for place, size in tie.stock.items() if size)
    message = (
        f"needs {amount(need.resource, need.amount)}, and must include NUMA node {nodes} to reuse what an init "
        f"container took there; that leaves too little ({figure(need.resource, need.within(nodes.bits))} free there)"
    )
    return Refused(TOPOLOGY_AFFINITY_ERROR, CauseCode.TIED_TO_INIT, need.resource, message)


def _wanted(demand: Demand) -> str:
    return " with ".join(amount(need.resource, need.amount) for need in demand.needs)
