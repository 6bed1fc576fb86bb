"""kube-scheduler's scores, and one shape's ranking of the nodes, which is kept up to date as nodes fill."""

from collections.abc import Sequence

from numaward.model.cluster.constraints import Scoring
from numaward.model.pod import CPU, MEMORY
from numaward.planning import filters
from numaward.planning.hosts import Host, Shape
from numaward.planning.numa_zones import least_numa_nodes

_AFFINITY_WEIGHT, _TAINT_WEIGHT = 2, 3


class Ranking:
    """One shape's score for each node, by position in `hosts`. Nodes only fill, so one that drops out stays out."""

    def __init__(self, shape: Shape, hosts: Sequence[Host], scoring: Scoring) -> None:
        self._shape, self._scoring = shape, scoring
        pod = shape.constraints
        passing = {
            index: host.node
            for index, host in enumerate(hosts)
            if not filters.exclusion(host.node, pod) and not filters.insufficient(host, shape)
        }
        self._affinity = {
            index: sum(weight for weight, term in pod.preferred if term.matches(node.labels, node.name))
            for index, node in passing.items()
        }
        self._taints = {i: len(pod.untolerated(node.taints, ("PreferNoSchedule",))) for i, node in passing.items()}
        self._by_resources = {index: self._resource_score(hosts[index]) for index in passing}
        self.totals: dict[int, int] = {}  # of the nodes that pass the filters, in order
        self._normalise()

    def update(self, index: int, host: Host) -> None:
        if index not in self.totals:
            return
        if filters.insufficient(host, self._shape):
            del self._by_resources[index], self.totals[index]
            if self._affinity.pop(index) + self._taints.pop(index):
                self._normalise()
        else:
            score = self._resource_score(host)
            self.totals[index] += score - self._by_resources[index]
            self._by_resources[index] = score

    def _normalise(self) -> None:
        """Sums the scores. Affinity and taints count relative to the most that any passing node has."""
        most_affinity, most_taints = (max(each.values(), default=0) or 1 for each in (self._affinity, self._taints))
        self.totals = {
            index: score
            + _AFFINITY_WEIGHT * (100 * self._affinity[index] // most_affinity)
            + _TAINT_WEIGHT * (100 - 100 * self._taints[index] // most_taints)
            for index, score in self._by_resources.items()
        }

    def _resource_score(self, host: Host) -> int:
        shape = self._shape
        score = allocation(host, shape, self._scoring is Scoring.MOST_ALLOCATED) + balance(host, shape)
        return score + least_numa_nodes(host.kubelet, shape.pod) if self._scoring is Scoring.LEAST_NUMA_NODES else score


def allocation(host: Host, shape: Shape, most: bool) -> int:
    """NodeResourcesFit's score: MostAllocated, or LeastAllocated as in `leastRequestedScore`."""
    scores = []
    for name, size in shape.scored.items():
        if limit := host.allocatable.get(name):
            used = min(limit, host.scored.get(name, 0) + size)
            scores.append((used if most else limit - used) * 100 // limit)
    return sum(scores) // (len(scores) or 1)


def balance(host: Host, shape: Shape) -> int:
    """BalancedAllocation's score, in floating point as in `balancedResourceScorer`."""
    if CPU not in shape.requests and MEMORY not in shape.requests:
        return 0
    shares = [
        min(limit, host.requested.get(name, 0) + shape.requests.get(name, 0)) / limit
        for name in (CPU, MEMORY)
        if (limit := host.allocatable.get(name))
    ]
    return int((1 - abs(shares[0] - shares[-1]) / 2) * 100) if shares else 100
