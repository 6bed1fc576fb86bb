"""The searching merge against an oracle that lists every hint and tries every combination."""

import functools
import itertools
import operator
import random
from collections import Counter

import pytest

from numaward.placement.demand import Demand, Need, SocketRule, fewest_nodes, tie
from numaward.placement.merge import merge
from numaward.placement.policy import TopologyPolicy
from numaward.placement.refusal import Refused
from numaward.placement.search import Budget, BudgetExceeded


def members(mask):
    return [1 << node for node in range(mask.bit_length()) if mask >> node & 1]


def listed_hints(demand, all_nodes):
    def enough(mask):
        return all(
            sum(n for place, n in need.stock.items() if place & mask) >= need.amount for need in demand.conditions
        )

    masks = [mask for mask in range(1, all_nodes + 1) if not mask & ~demand.open_nodes and enough(mask)]
    return [(mask, demand.prefers(mask)) for mask in (*masks, *demand.closed_sets)]


def oracle(demands, policy, all_nodes, distances):
    """(nodes, preferred), or None for a refusal."""
    single = policy is TopologyPolicy.SINGLE_NUMA_NODE
    lists = [listed_hints(demand, all_nodes) for demand in demands for _ in demand.needs]
    offering = [hints for hints in lists if hints]
    target = max((min(mask.bit_count() for mask, _ in hints) for hints in offering), default=0)
    if single:
        offering = [[(mask, liked) for mask, liked in hints if liked and mask.bit_count() == 1] for hints in offering]
    merged = set()
    for combination in itertools.product(*offering):
        masks = {mask for mask, _ in combination}
        preferred = all(lists) and len(masks) <= 1 and all(liked for _, liked in combination)
        if common := functools.reduce(operator.and_, masks, all_nodes):
            merged.add((common, preferred))

    def rank(hint):
        mask, preferred = hint
        width = mask.bit_count()
        far = sum(distances[a][b] for a in members(mask) for b in members(mask)) if distances and not single else 0
        return not preferred, (width,) if preferred else (width > target, abs(width - target)), far, mask

    mask, preferred = min(merged, key=rank, default=(all_nodes, False))
    if not preferred and policy is not TopologyPolicy.BEST_EFFORT:
        return None
    return None if single and mask == all_nodes else mask, preferred


def random_demand(rng, all_nodes, kind):
    nodes = members(all_nodes)
    places = nodes + ([a | b for a, b in itertools.pairwise(nodes)] if kind == "device" and rng.random() < 0.4 else [])
    totals = [{place: rng.choice([0, 2, 4, 4, 5]) for place in places} for _ in range(1 + (kind == "huge"))]
    asks = [rng.randint(0 if kind == "device" else 1, max(1, sum(total.values()) * 3 // 4)) for total in totals]
    frees = [{place: rng.choice([size, size, rng.randint(0, size)]) for place, size in t.items()} for t in totals]
    needs = tuple(Need(f"{kind}{index}", ask, free) for index, (ask, free) in enumerate(zip(asks, frees, strict=True)))
    width = fewest_nodes([Need(kind, ask, t) for ask, t in zip(asks, totals, strict=True)], all_nodes, Budget())
    if kind in ("memory", "huge"):
        owners = {node: rng.choice([0, 0, 0, 1, 2, 3]) for node in nodes}
        untouched, *groups = (sum(node for node in nodes if owners[node] == owner) for owner in range(4))
        closed = tuple(group for group in groups if group and all(n.within(group) >= n.amount for n in needs))
        return Demand(needs, width, untouched, closed)
    held = rng.choice(places)
    ties = tie(kind, {held: min(1, frees[0][held])}) if rng.random() < 0.25 else ()
    rule = None
    if kind == "cpu" and rng.random() < 0.3:
        rule = SocketRule(-(-width // 2), tuple(sum(nodes[first : first + 2]) for first in range(0, len(nodes), 2)))
    return Demand(needs, width, all_nodes, ties=ties, socket_rule=rule)


def random_case(rng):
    kinds = rng.sample(["cpu", "device", "device", rng.choice(["memory", "huge"])], rng.randint(0, 3))
    all_nodes = sum(1 << node for node in rng.sample(range(7), rng.randint(1, 7 - len(kinds) - ("huge" in kinds) // 2)))
    nodes = members(all_nodes)
    distances = {a: {b: 10 if a == b else rng.choice([12, 21, 32]) for b in nodes} for a in nodes}
    return [random_demand(rng, all_nodes, kind) for kind in kinds], all_nodes, rng.choice([None, distances])


@pytest.mark.parametrize("policy", list(TopologyPolicy)[1:])
def test_the_merge_equals_plain_enumeration(policy):
    rng, outcomes = random.Random(policy.value), Counter()
    for _ in range(1200):
        demands, all_nodes, distances = random_case(rng)
        try:
            hint = merge(demands, policy, all_nodes, distances, Budget())
            actual = hint.numa_nodes and hint.numa_nodes.bits, hint.preferred
        except Refused:
            actual = None
        assert actual == oracle(demands, policy, all_nodes, distances), (demands, distances)
        outcomes[bool(actual and actual[1])] += 1
    assert min(outcomes[True], outcomes[False]) > 200


def test_offers_are_listed_narrowest_first():
    rng = random.Random(1)
    for _ in range(200):
        demand = random_demand(rng, 0b101111, rng.choice(["cpu", "device", "huge"]))
        expected = sorted((mask for mask, _ in listed_hints(demand, 0b101111)), key=lambda m: (m.bit_count(), m))
        assert list(demand.all_offers(Budget())) == expected


def test_a_hard_search_is_refused_rather_than_guessed():
    rng, nodes = random.Random(2), members(2**40 - 1)
    distances = {a: {b: 10 if a == b else rng.randint(11, 99) for b in nodes} for a in nodes}
    demand = Demand((Need("cpu", 20, dict.fromkeys(nodes, 1)),), 20, sum(nodes))
    with pytest.raises(BudgetExceeded, match="2,000 search steps"):
        merge([demand], TopologyPolicy.RESTRICTED, sum(nodes), distances, Budget(2000))
