"""Pairs the two samples up: each cgroup with its earlier self, and each workload with all that bears on it."""

from __future__ import annotations

import weakref
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from operator import attrgetter
from typing import NamedTuple

from numaward.diagnosis.verdicts import Unknown, known
from numaward.model.decision import ContainerPlacement
from numaward.model.findings import Subject
from numaward.model.idset import IdSet
from numaward.model.machine import Machine
from numaward.model.observation import Observation, PlacementFacts, ThreadActivity, Window
from numaward.model.pod import Qos
from numaward.model.samples import CgroupSample, CpuQuota, CpuTimes, NodeSample, PodSample
from numaward.model.text import clean
from numaward.model.thresholds import Thresholds

NO_THREADS = "no threads were found under proc/"
_ONE_SAMPLE = "it takes two samples, with proc/uptime in both"


class Throttled(NamedTuple):
    """What one quota did in the window."""

    path: str
    quota: CpuQuota
    periods: int  # in which the cgroup was active
    throttled_periods: int
    throttled_seconds: float | None  # summed over CPUs
    wall_periods: float

    @property
    def of_wall(self) -> float:
        return min(1, self.throttled_periods / self.wall_periods)

    @property
    def of_active(self) -> float:
        return min(1, self.throttled_periods / self.periods) if self.periods else 0


class Scene:
    """The node over the window."""

    def __init__(self, window: Window, thresholds: Thresholds) -> None:
        self.window = window
        self.thresholds = thresholds
        self.sample: NodeSample = window.after.sample
        self.machine: Machine = self.sample.machine
        self.placement: PlacementFacts = window.after.placement
        self.groups = _groups(self.sample)
        self._earlier = _groups(window.before.sample) if window.before else {}
        self._times: dict[IdSet, CpuTimes] = {}
        self._weak_self: Scene = weakref.proxy(self)  # a scene owns its cases, so they refer back to it weakly

    @cached_property
    def length(self) -> float | None:
        start = self.window.before.sample.uptime_seconds if self.window.before else None
        end = self.sample.uptime_seconds
        return end - start if start is not None and end is not None and end > start else None

    @cached_property
    def seconds(self) -> float:
        return known(self.length, _ONE_SAMPLE)

    @property
    def before(self) -> Observation:
        return known(self.window.before if self.length else None, _ONE_SAMPLE)

    def earlier(self, group: CgroupSample) -> CgroupSample:
        """The cgroup's sample at the window's start. A restarted container has a new path, and so has none."""
        return known(self._earlier.get(group.path), "it started during the window" if self.length else _ONE_SAMPLE)

    def growth(self, group: CgroupSample, counter: str) -> int | None:
        """A counter's increase over the window, or None where the kernel lacks the counter."""
        value_in = attrgetter(counter)
        start, end = value_in(self.earlier(group)), value_in(group)
        if start is None or end is None:
            return None
        if end < start:
            raise Unknown("a counter went back during the window")
        return int(end - start)

    def used_seconds(self, group: CgroupSample) -> float:
        return known(self.growth(group, "usage_ns"), "its CPU usage cannot be read") / 1e9

    def throttled(self, group: CgroupSample) -> Throttled | None:
        """The cgroup's throttling over the window, or None without a quota."""
        if group.unlimited and self._earlier.get(group.path, group).unlimited:
            return None
        if self.earlier(group).quota != group.quota:
            raise Unknown("its quota changed during the window")
        quota = known(group.quota, "its quota cannot be read")
        stalled_ns = self.growth(group, "throttling.throttled_ns")
        return Throttled(
            group.quota_path,
            quota,
            known(self.growth(group, "throttling.periods"), "its cpu.stat cannot be read"),
            known(self.growth(group, "throttling.throttled_periods"), "its cpu.stat cannot be read"),
            None if stalled_ns is None else stalled_ns / 1e9,
            self.seconds * 1e6 / quota.period_us,
        )

    def cpu_shares(self, cpus: IdSet) -> CpuTimes:
        """The share of these CPUs' time that went to each mode."""
        if cpus not in self._times:
            start, end = self.before.sample.cpu_times, self.sample.cpu_times
            pairs = [zip(start[cpu], end[cpu], strict=True) for cpu in cpus if cpu in start and cpu in end]
            spent = [sum(max(0, late - early) for early, late in mode) for mode in zip(*pairs, strict=True)]
            if not sum(spent):
                raise Unknown("proc/stat shows no time on its CPUs")
            self._times[cpus] = CpuTimes(*(mode / sum(spent) for mode in spent))
        return self._times[cpus]

    def busy(self, cpus: IdSet) -> float:
        shares = self.cpu_shares(cpus)
        return 1 - shares.idle - shares.iowait

    def file(self, controller: str, path: str, v2: str, v1: str | None = None) -> str:
        mounts = known(self.sample.mounts, "no cgroup tree was found")
        return f"/{getattr(mounts, controller) or mounts.cpu}{path}/{v2 if mounts.version == 2 else v1 or v2}"

    @cached_property
    def cases(self) -> list[Case]:
        pods = [case for pod in self.sample.pods for case in self._pod_cases(pod)]
        # A cgroup above pods is judged through them.
        above = {group.path for case in pods for group in case.ancestors}
        others = (group for group in self.sample.limited_groups if group.path not in above)
        return pods + [Case(self._weak_self, Subject(cgroup=clean(group.path) or "/"), group, None) for group in others]

    @cached_property
    def pods_by_cpu(self) -> Counter[int]:
        """How many pods have a container that may run on each CPU."""
        spans = Counter(IdSet.union(c.cgroup.cpus for c in pod.containers if c.cgroup.cpus) for pod in self.sample.pods)
        counts: Counter[int] = Counter()
        for cpus, pods in spans.items():
            counts.update(dict.fromkeys(cpus, pods))
        return counts

    @cached_property
    def users(self) -> list[tuple[float, Case]]:
        """The CPUs that each workload kept busy, the busiest first."""
        return sorted(((used, c) for c in self.cases if (used := c.used_cores)), key=lambda pair: -pair[0])

    def _pod_cases(self, pod: PodSample) -> Iterator[Case]:
        namespace, name = pod.ref.namespace, pod.ref.name
        if pod.cgroup and (pod.sandboxed or not pod.containers):
            yield Case(self._weak_self, Subject(namespace, name, None, clean(pod.cgroup.path)), pod.cgroup, pod)
        for container in pod.containers:
            if container.measurable:
                subject = Subject(namespace, name, container.name, clean(container.cgroup.path))
                yield Case(self._weak_self, subject, container.cgroup, pod)


@dataclass(frozen=True, eq=False)
class Case:
    """One container, sandboxed pod or other cgroup."""

    scene: Scene
    subject: Subject
    group: CgroupSample
    pod: PodSample | None

    @property
    def guaranteed(self) -> bool:
        return self.pod is not None and self.pod.qos is Qos.GUARANTEED

    @property
    def cpus(self) -> IdSet:
        return known(self.group.cpus or None, "its cpuset cannot be read")

    @cached_property
    def reach(self) -> IdSet:
        """The CPUs that both its cpuset and its threads' affinities allow."""
        cpus = self.group.cpus or self.scene.machine.online_cpus
        return (cpus & self.activity.allowed if self.activity and self.activity.allowed else None) or cpus

    @property
    def activity(self) -> ThreadActivity | None:
        return self.scene.window.threads.get(self.group.path)

    @property
    def no_threads(self) -> str:
        """Why there is no `activity`."""
        if option := self.scene.sample.hidepid:
            cure = "add the group of its gid= option (0 by default) to the chart's privileges.supplementalGroups"
            return f"{NO_THREADS}, which is mounted with hidepid={option} ({cure})"
        return NO_THREADS

    @property
    def threads(self) -> ThreadActivity:
        return known(self.activity, self.no_threads if self.scene.length else _ONE_SAMPLE)

    @cached_property
    def used_cores(self) -> float | None:
        try:
            return self.scene.used_seconds(self.group) / self.scene.seconds
        except Unknown:
            return None

    @cached_property
    def ancestors(self) -> list[CgroupSample]:
        """The cgroups above it that have or may have a quota, the nearest first."""
        found, path = [], self.group.path
        while path:
            path = path.rpartition("/")[0]
            if path in self.scene.groups:
                found.append(self.scene.groups[path])
        return found

    @property
    def assignment(self) -> ContainerPlacement | None:
        return assignment_in(self.scene.placement, self.subject)

    @cached_property
    def exclusive(self) -> IdSet | None:
        """Its exclusive CPUs. Without known assignments, they are a Guaranteed container's that no other pod has."""
        if self.scene.placement.assignments is not None:
            return self.assignment.cpus if self.assignment else None
        cpus, quota = self.group.cpus, self.group.quota
        if not (self.guaranteed and cpus and cpus < self.scene.machine.online_cpus):
            return None
        alone = all(self.scene.pods_by_cpu[cpu] <= 1 for cpu in cpus)
        return cpus if alone and (quota is None or quota.cores == len(cpus)) else None

    def file(self, controller: str, v2: str, v1: str | None = None) -> str:
        path = {"cpu": self.group.quota_path, "cpuset": self.group.cpuset_path}.get(controller, self.group.path)
        return self.scene.file(controller, path, v2, v1)

    @property
    def cpuset_file(self) -> str:
        return self.file("cpuset", "cpuset.cpus.effective", "cpuset.effective_cpus")


def assignment_in(placement: PlacementFacts, subject: Subject) -> ContainerPlacement | None:
    return (placement.assignments or {}).get((subject.namespace or "", subject.pod or "", subject.container or ""))


def _groups(sample: NodeSample) -> Mapping[str, CgroupSample]:
    pods = [pod.cgroup for pod in sample.pods if pod.cgroup]
    containers = [container.cgroup for pod in sample.pods for container in pod.containers]
    return {group.path: group for group in (*sample.limited_groups, *pods, *containers)}
