"""The series behind diagnosis: findings, what threads did, remote memory, and time lost on a workload's CPUs."""

from __future__ import annotations

import functools
from collections import Counter
from collections.abc import Iterator, Mapping
from operator import attrgetter

from numaward.daemon.metrics import catalogue as families
from numaward.daemon.metrics.catalogue import CgroupFamilies, Row, Series
from numaward.daemon.metrics.series import label_text, labelled_groups
from numaward.daemon.monitor import Signals
from numaward.daemon.thread_counters import workloads
from numaward.diagnosis.locality import local_nodes, remote_share
from numaward.model.findings import Diagnosis, Rule
from numaward.model.idset import IdSet
from numaward.model.observation import LimitAdvice, ThreadTotals
from numaward.model.samples import CpuTimes, NodeSample

_NANO = 1e9
_THREAD_COUNTERS = (
    (families.THREADS_RUNNING, attrgetter("run_ns"), _NANO),
    (families.THREADS_WAITING, attrgetter("wait_ns"), _NANO),
    (families.THREADS_MIGRATIONS, attrgetter("migrations"), 1),
)

# A family's values by cgroup path, and the values of its further labels.
_Measure = tuple[CgroupFamilies, Mapping[str, float | None], tuple[str, ...]]


def monitor_series(sample: NodeSample, signals: Signals) -> Iterator[Series]:
    yield from _finding_series(signals.diagnosis)
    yield from _thread_series(sample, signals.threads)
    yield from _advice_series(sample, signals.limit_advice)


def _finding_series(diagnosis: Diagnosis | None) -> Iterator[Series]:
    if diagnosis is None:
        return
    named: dict[tuple[str, ...], float] = {}  # a rule can fire for the node once for each NUMA node
    others: dict[tuple[str, ...], float] = {}
    for finding in diagnosis.findings:
        kind, subject = (finding.rule.value, finding.severity.value), finding.subject
        if subject.cgroup and not subject.pod:
            others[*kind, label_text(subject.cgroup)] = 1
        else:
            named[*kind, *(label_text(name or "") for name in (subject.namespace, subject.pod, subject.container))] = 1
    yield Series(families.FINDINGS, list(named.items()))
    yield Series(families.CGROUP_FINDINGS, list(others.items()))
    unmeasured = Counter(verdict.rule for verdict in diagnosis.not_measurable)
    yield Series(families.NOT_MEASURABLE, [((rule.value,), unmeasured[rule]) for rule in Rule])


def _thread_series(sample: NodeSample, totals: Mapping[str, ThreadTotals]) -> Iterator[Series]:
    measures = (
        (family, {path: value / unit for path, each in totals.items() if (value := field(each)) is not None}, ())
        for family, field, unit in _THREAD_COUNTERS
    )
    return _by_level(sample, *measures)


def _advice_series(sample: NodeSample, advice: Mapping[str, LimitAdvice]) -> Iterator[Series]:
    low = {path: each.low_cores for path, each in advice.items()}
    high = {path: each.high_cores for path, each in advice.items()}
    return _by_level(sample, (families.ADVISED_LIMIT, low, ("low",)), (families.ADVISED_LIMIT, high, ("high",)))


def remote_memory_series(sample: NodeSample) -> Iterator[Series]:
    near = functools.cache(functools.partial(local_nodes, sample.machine))
    shares = {}
    for group in workloads(sample) if len(sample.machine.numa_nodes) > 1 else ():
        anon = group.memory.anon
        if group.cpus and any(anon.values()) and (share := remote_share(anon, near(group.cpus))) is not None:
            shares[group.path] = share
    return _by_level(sample, (families.REMOTE_MEMORY, shares, ()))


class LostTime:
    """Adds up gains, since a plain sum over a workload's CPUs would fall whenever its cpuset shrinks."""

    def __init__(self) -> None:
        self._times: Mapping[int, CpuTimes] = {}
        self._steal: dict[str, float] = {}
        self._interrupts: dict[str, float] = {}

    def series(self, sample: NodeSample) -> Iterator[Series]:
        """Call it once with each sample."""
        if not sample.cpu_times:
            return iter(())
        pairs = {cpu: (self._times[cpu], now) for cpu, now in sample.cpu_times.items() if cpu in self._times}

        @functools.cache
        def gain(cpus: IdSet) -> tuple[float, float]:
            mine = [pairs[cpu] for cpu in cpus if cpu in pairs]
            return (
                sum(max(0, new.steal - old.steal) for old, new in mine),
                sum(max(0, new.irq + new.softirq - old.irq - old.softirq) for old, new in mine),
            )

        steal, interrupts = {}, {}
        for group in workloads(sample):
            path = group.path
            stolen, taken = gain(group.cpus or sample.machine.online_cpus) if path in self._steal else (0, 0)
            steal[path] = round(self._steal.get(path, 0) + stolen, 2)
            interrupts[path] = round(self._interrupts.get(path, 0) + taken, 2)
        self._times, self._steal, self._interrupts = sample.cpu_times, steal, interrupts
        return _by_level(sample, (families.STEAL, steal, ()), (families.INTERRUPTS, interrupts, ()))


def _by_level(sample: NodeSample, *measures: _Measure) -> Iterator[Series]:
    if not any(values for _, values, _ in measures):
        return
    for level, groups in labelled_groups(sample).items():
        rows: dict[CgroupFamilies, list[Row]] = {}
        for family, values, more in measures:
            rows.setdefault(family, []).extend(
                ((*labels, *more), value)
                for labels, group in groups.items()
                if (value := values.get(group.path)) is not None
            )
        yield from (Series(getattr(family, level), each) for family, each in rows.items())
