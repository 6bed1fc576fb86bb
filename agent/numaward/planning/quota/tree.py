"""Kueue's hierarchical cohorts (its KEP-79): what each queue and cohort has, keeps, uses and may still take."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cache

from numaward.model.cluster.queues import ClusterQueue, Cohort, Pair, Queues, Quota

_NO_QUOTA = Quota(0)

Charge = Mapping[Pair, int]


class QuotaTree:
    """Keeps the use of every node up to date as jobs are added. What lies under a cycle is left out."""

    def __init__(self, queues: Queues) -> None:
        members = (*queues.cohorts.values(), *queues.cluster_queues.values())
        # A cohort that is named but not defined exists, with no quota and no parent.
        self._cohorts = {each.parent: Cohort(each.parent) for each in members if each.parent} | dict(queues.cohorts)
        self.children: defaultdict[Cohort, list[Cohort]] = defaultdict(list)
        self.roots: list[Cohort] = []
        for node in (*self._cohorts.values(), *queues.cluster_queues.values()):
            (self.children[self._cohorts[node.parent]] if node.parent else self.roots).append(node)
        self.nodes = {node for root in self.roots for node in self.under(root)}
        self.total, self.height, self.pairs = cache(self._total), cache(self._height), cache(self._pairs)
        self._used: Counter[tuple[Cohort, Pair]] = Counter()
        for queue in queues.cluster_queues.values():
            if queue in self.nodes:
                self.add(queue, queue.usage)

    def cohort(self, name: str) -> Cohort:
        return self._cohorts[name]

    def parent(self, node: Cohort) -> Cohort | None:
        return self._cohorts.get(node.parent)

    def lineage(self, node: Cohort) -> list[Cohort]:
        """The node, then its ancestors."""
        return [node, *self.lineage(parent)] if (parent := self.parent(node)) else [node]

    def under(self, node: Cohort) -> Iterator[Cohort]:
        yield node
        for child in self.children.get(node, ()):
            yield from self.under(child)

    def add(self, queue: ClusterQueue, charge: Charge, sign: int = 1) -> None:
        """Adds a charge as `addUsage` does: only what a node uses beyond what it keeps weighs on its parent."""
        for pair, amount in charge.items():
            change = sign * amount
            for node in self.lineage(queue):
                before, kept = self._used[node, pair], self._kept(node, pair)
                self._used[node, pair] += change
                change = max(0, before + change - kept) - max(0, before - kept)

    @contextmanager
    def trying(self, queue: ClusterQueue, charge: Charge) -> Iterator[None]:
        self.add(queue, charge)
        try:
            yield
        finally:
            self.add(queue, charge, sign=-1)

    def used(self, node: Cohort, pair: Pair) -> int:
        return self._used[node, pair]

    def available(self, node: Cohort, pair: Pair) -> int:
        return max(0, self._free(node, pair, self._used))

    def potential(self, node: Cohort, pair: Pair) -> int:
        return self._free(node, pair, Counter())

    def overdrawn(self, node: Cohort, pair: Pair) -> int:
        return max(0, self._used[node, pair] - self.total(node, pair))

    def share(self, node: Cohort) -> float:
        ratio = self.unweighted_share(node)
        if node.weight:
            return ratio / node.weight
        return math.inf if ratio else 0

    def unweighted_share(self, node: Cohort) -> float:
        """The `dominantResourceShare`: the node's largest part, in thousandths, of what could be lent to it."""
        if not (parent := self.parent(node)):
            return 0
        borrowed: Counter[str] = Counter()
        lendable: Counter[str] = Counter()
        for pair in self.pairs(self.lineage(node)[-1]):
            borrowed[pair[1]] += self.overdrawn(node, pair)
            lendable[pair[1]] += self.potential(parent, pair)
        return max((1000 * borrowed[name] / size for name, size in lendable.items() if size > 0), default=0)

    def _total(self, node: Cohort, pair: Pair) -> int:
        lent = sum(self.total(child, pair) - self._kept(child, pair) for child in self.children.get(node, ()))
        return node.quotas.get(pair, _NO_QUOTA).nominal + lent

    def _kept(self, node: Cohort, pair: Pair) -> int:
        limit = node.quotas.get(pair, _NO_QUOTA).lending_limit
        return 0 if limit is None else max(0, self.total(node, pair) - limit)

    def _free(self, node: Cohort, pair: Pair, usage: Counter[tuple[Cohort, Pair]]) -> int:
        unused = self.total(node, pair) - usage[node, pair]
        if not (parent := self.parent(node)):
            return unused
        free = max(0, self._kept(node, pair) - usage[node, pair]) + self._free(parent, pair, usage)
        limit = node.quotas.get(pair, _NO_QUOTA).borrowing_limit
        return free if limit is None else min(free, unused + limit)

    def _height(self, node: Cohort) -> int:
        return max((1 + self.height(child) for child in self.children.get(node, ())), default=0)

    def _pairs(self, node: Cohort) -> tuple[Pair, ...]:
        return tuple(dict.fromkeys(pair for each in self.under(node) for pair in each.quotas))
