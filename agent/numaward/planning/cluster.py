"""The nodes as they fill: the scheduler chooses one for each pod, and then its kubelet decides.

A refused pod holds nothing, and the scheduler does not learn from it, so the next one like it goes the same way.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from operator import countOf

from numaward.model.cluster.constraints import Scoring
from numaward.model.cluster.plan import Placement
from numaward.model.gaps import Gap
from numaward.model.pod import PodRef
from numaward.model.wording import some
from numaward.planning import filters, kubelets
from numaward.planning.hosts import Host, Shape
from numaward.planning.scores import Ranking

PENDING = "FailedScheduling"


@dataclass
class _ShapeCache:
    """What is known for one shape, so that only the nodes that have changed are looked at again."""

    ranking: Ranking
    seen: int  # how many changes it takes in
    answers: dict[int, Placement] = field(default_factory=dict)  # of kubelets that were asked, and took no pod
    failure: Placement | None = None  # stands until something changes


class Cluster:
    def __init__(self, hosts: Iterable[Host], scoring: Scoring) -> None:
        self.hosts = sorted(hosts, key=lambda host: host.node.name)  # so that ties go by name
        self.positions = {host.node.name: index for index, host in enumerate(self.hosts)}
        self._scoring = scoring
        self._changes: list[int] = []
        self._caches: dict[Shape, _ShapeCache] = {}

    def copy(self) -> Cluster:
        return Cluster(self.hosts, self._scoring)

    def schedule(self, shape: Shape) -> Placement:
        cache = self._cache(shape)
        if cache.failure:
            return cache.failure
        totals = cache.ranking.totals
        if not totals:
            cache.failure = _pending(shape, self.hosts)
            return cache.failure
        best = max(totals, key=totals.__getitem__)
        answer = cache.answers.get(best)
        if answer is None or answer.admitted:
            answer = self._send(best, shape)
        answer = replace(answer, score=totals[best], ties=countOf(totals.values(), totals[best]) - 1)
        if not answer.admitted:
            cache.answers[best] = answer
            cache.failure = answer = replace(answer, alternative=self._alternative(shape, cache))
        return answer

    def run_daemon(self, shape: Shape, index: int) -> Placement:
        """The placement of a DaemonSet's pod, which passes through the scheduler but is tied to its node."""
        host = self.hosts[index]
        if short := filters.reasons(host, shape):
            return Placement(None, False, PENDING, f"its node {host.node.name} is full: {', '.join(short)}.")
        return self._send(index, shape)

    def bind(self, shape: Shape) -> Placement:
        """The placement of a pod with `nodeName`, which bypasses the scheduler."""
        name = shape.constraints.node_name
        if name not in self.positions:
            return Placement(
                None, False, "NodeNotFound", f"nodeName is {name}, and the nodes are {some(self.positions)}."
            )
        index = self.positions[name]
        return kubelets.check_predicates(self.hosts[index], shape) or self._send(index, shape)

    def replace_host(self, index: int, host: Host) -> None:
        if host is not self.hosts[index]:
            self.hosts[index] = host
            self._changes.append(index)

    def _send(self, index: int, shape: Shape) -> Placement:
        answer, host = kubelets.receive(self.hosts[index], shape, self._fresh_ref(index, shape))
        self.replace_host(index, host)
        return answer

    def _alternative(self, shape: Shape, cache: _ShapeCache) -> str | None:
        """The best-scored node whose kubelet is known to admit it."""
        totals = cache.ranking.totals
        for index in sorted(totals, key=totals.__getitem__, reverse=True):
            if (host := self.hosts[index]).kubelet:
                if index not in cache.answers:
                    cache.answers[index], _ = kubelets.receive(host, shape, self._fresh_ref(index, shape))
                if cache.answers[index].admitted:
                    return host.node.name
        return None

    def _fresh_ref(self, index: int, shape: Shape) -> PodRef:
        kubelet = self.hosts[index].kubelet
        return PodRef(shape.pod.ref.namespace, shape.pod.ref.name, f"planned-{len(kubelet.pods) if kubelet else 0}")

    def _cache(self, shape: Shape) -> _ShapeCache:
        if shape not in self._caches:
            self._caches[shape] = _ShapeCache(Ranking(shape, self.hosts, self._scoring), len(self._changes))
        cache = self._caches[shape]
        for index in set(self._changes[cache.seen :]):
            cache.ranking.update(index, self.hosts[index])
            cache.answers.pop(index, None)
            cache.failure = None
        cache.seen = len(self._changes)
        return cache


def _pending(shape: Shape, hosts: list[Host]) -> Placement:
    reasons = [filters.reasons(host, shape) for host in hosts]
    unlabelled = [
        host.node.name
        for host, found in zip(hosts, reasons, strict=True)
        if filters.NOT_SELECTED in found and not host.node.has_manifest
    ]
    gap = Gap("node_labels_unknown", some(unlabelled))
    return Placement(None, False, PENDING, filters.tally(reasons), unchecked=(gap,) if unlabelled else ())
