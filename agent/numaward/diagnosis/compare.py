"""Sets a slow node beside a good one, and keeps what differs."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace

from numaward.diagnosis.cases import Case, Scene
from numaward.diagnosis.diagnose import about, concerns
from numaward.diagnosis.rules.locality import local_nodes, remote_share
from numaward.diagnosis.targets import workload_of
from numaward.diagnosis.verdicts import Unknown, cores, known, percent, size
from numaward.model.findings import Diagnosis, Severity, Subject
from numaward.model.observation import Window
from numaward.model.thresholds import Thresholds

# What controllers append to a workload's name. Their alphabet has no vowels, so that it never spells a word.
_NOTABLE_RATIO = 0.02
_NOTABLE_FACTOR = 1.5
_NODE = "the node"


@dataclass(frozen=True)
class Difference:
    subject: str
    aspect: str
    here: str | None  # None: unknown there
    there: str | None


@dataclass(frozen=True)
class _Measure:
    """A figure that never repeats exactly, so that only a large gap is a difference."""

    value: float
    spelling: Callable[[float], str] = percent
    least_gap: float = _NOTABLE_RATIO

    def __str__(self) -> str:
        return self.spelling(self.value)


_Aspects = Mapping[str, Callable[[], object]]


def compare(
    slow: Window, slow_found: Diagnosis, good: Window, good_found: Diagnosis, target: str | None = None
) -> list[Difference]:
    """The differences between two nodes. Workloads match by namespace, container and the pod name's fixed part."""
    here, there = Scene(slow, Thresholds()), Scene(good, Thresholds())
    mine, theirs = _busiest_of_each(here.cases), _busiest_of_each(there.cases)
    if target:
        slow_found = about(slow_found, target)
        mine = _busiest_of_each(case for case in here.cases if concerns(case.subject, target))
        theirs = _counterparts(theirs, mine, target)
    found, found_there = _rules(slow_found), _rules(good_found)
    differences = [
        Difference(name, "findings", ", ".join(found.get(name, ["none"])), ", ".join(found_there.get(name, ["none"])))
        for name in (_NODE, *sorted(mine.keys() & theirs.keys()))
        if set(found.get(name, ())) != set(found_there.get(name, ()))
    ]
    differences += _differing(_NODE, _node_aspects(here), _node_aspects(there))
    for name in sorted(mine.keys() | theirs.keys()):
        if name in mine and name in theirs:
            differences += _differing(name, _case_aspects(mine[name]), _case_aspects(theirs[name]))
        else:
            differences.append(Difference(name, "runs", _presence(mine.get(name)), _presence(theirs.get(name))))
    first_mention = {name: place for place, name in enumerate(dict.fromkeys(each.subject for each in differences))}
    return sorted(differences, key=lambda each: (each.subject != _NODE, first_mention[each.subject]))


def _workload(subject: Subject) -> str:
    if subject.pod is None:
        return subject.cgroup or _NODE
    return "/".join(filter(None, (subject.namespace, workload_of(subject.pod), subject.container)))


def _busiest_of_each(cases: Iterable[Case]) -> dict[str, Case]:
    return {_workload(case.subject): case for case in sorted(cases, key=lambda case: case.used_cores or 0)}


def _counterparts(theirs: Mapping[str, Case], mine: Mapping[str, Case], target: str) -> dict[str, Case]:
    """The good node's cases to compare with. For a whole pod, they include containers that only its replica has."""

    def pod_of(case: Case) -> Subject:
        return replace(case.subject, container=None, cgroup=None)

    pods = {_workload(pod) for pod in map(pod_of, mine.values()) if pod.pod and concerns(pod, target)}
    return {name: case for name, case in theirs.items() if name in mine or _workload(pod_of(case)) in pods}


def _rules(diagnosis: Diagnosis) -> dict[str, list[str]]:
    rules: dict[str, dict[str, None]] = {}
    for finding in diagnosis.findings:
        if finding.severity is not Severity.INFO:
            rules.setdefault(_workload(finding.subject), {})[finding.rule] = None
    return {name: list(listed) for name, listed in rules.items()}


def _presence(case: Case | None) -> str:
    return "no" if case is None else "yes" if case.used_cores is None else f"yes, using {cores(case.used_cores)}"


def _differing(subject: str, here: _Aspects, there: _Aspects) -> Iterator[Difference]:
    for aspect in here:
        mine, theirs = _read(here[aspect]), _read(there[aspect])
        if isinstance(mine, _Measure) and isinstance(theirs, _Measure):
            low, high = sorted((mine.value, theirs.value))
            if high - low < mine.least_gap or high < _NOTABLE_FACTOR * low:
                continue
        if mine != theirs:
            yield Difference(subject, aspect, _spelled(mine), _spelled(theirs))


def _read(aspect: Callable[[], object]) -> object:
    try:
        return aspect()
    except Unknown:
        return None


def _spelled(value: object) -> str | None:
    if isinstance(value, bool):
        return "yes" if value else "no"
    return None if value is None else str(value)


def _node_aspects(scene: Scene) -> _Aspects:
    machine, node, placement = scene.machine, scene.window.after, scene.placement
    everywhere = machine.online_cpus
    return {
        "CPU model": lambda: machine.cpu_model,
        "CPUs": lambda: len(everywhere),
        "cores": lambda: len(machine.cores),
        "NUMA nodes": lambda: len(machine.numa_nodes),
        "L3 caches": lambda: len(machine.l3_caches) or None,
        "isolated CPUs": lambda: str(machine.isolated_cpus or "none"),
        "memory": lambda: _Measure(known(machine.memory_bytes, ""), size, 1 << 30),
        "kernel": lambda: node.kernel_release,
        "cgroup version": lambda: known(scene.sample.mounts, "").version,
        "CFS slice, µs": lambda: node.bandwidth_slice_us,
        "NUMA balancing": lambda: scene.sample.balancing.mode,
        "kubelet": lambda: placement.kubelet_version,
        "pins CPUs": lambda: placement.static_cpus,
        "binds memory": lambda: placement.static_memory,
        "topology policy": lambda: placement.topology_policy,
        "full-pcpus-only": lambda: placement.full_cores,
        "pods": lambda: len(scene.sample.pods),
        "CPUs busy": lambda: _Measure(scene.busy(everywhere), least_gap=0.1),
        "steal": lambda: _Measure(scene.cpu_shares(everywhere).steal, least_gap=0.01),
        "interrupts": lambda: _Measure(scene.cpu_shares(everywhere).irq + scene.cpu_shares(everywhere).softirq),
    }


def _case_aspects(case: Case) -> _Aspects:
    scene, group = case.scene, case.group

    def throttled() -> _Measure:
        level = scene.throttled(group)
        return _Measure(level.of_wall if level else 0)

    def waiting() -> _Measure:
        run, wait = known(case.threads.run_ns, ""), known(case.threads.wait_ns, "")
        return _Measure(wait / (run + wait) if run >= 1e8 else 0, least_gap=0.05)  # a few wake-ups say nothing

    def remote() -> _Measure | str:
        share = remote_share(known(group.memory.anon or None, ""), local_nodes(scene.machine, case.cpus))
        return "does not apply" if share is None else _Measure(share)

    return {
        "CPU limit": lambda: "none" if group.unlimited else cores(known(group.quota, "").cores),
        "pinned": lambda: bool(case.exclusive),
        "NUMA nodes spanned": lambda: len(scene.machine.nodes_of(case.cpus)),
        "CPU used": lambda: _Measure(known(case.used_cores, ""), cores, 0.1),
        "periods throttled": throttled,
        "waiting for a CPU": waiting,
        "threads": lambda: _Measure(case.threads.threads, "{:g}".format, 4),
        "remote memory": remote,
    }
