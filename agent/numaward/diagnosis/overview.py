"""The node at a glance: every workload's figures beside its findings, and whose each CPU is."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from enum import StrEnum

from numaward.diagnosis.cases import Case, Scene
from numaward.diagnosis.diagnose import diagnose
from numaward.diagnosis.rules.locality import private_memory, remote_nodes, remote_share
from numaward.diagnosis.rules.throttling import worst_above
from numaward.diagnosis.verdicts import Unknown, known
from numaward.diagnosis.waiting import waiting_of
from numaward.model.findings import NODE, Finding, Subject
from numaward.model.idset import EMPTY, IdSet
from numaward.model.observation import Window
from numaward.model.thresholds import Thresholds


class NoFigure(StrEnum):
    """Why there is no number."""

    UNKNOWN = "unknown"
    DOES_NOT_APPLY = "does not apply"


Figure = float | NoFigure


class Pool(StrEnum):
    RESERVED = "reserved"
    SHARED = "shared"
    PINNED = "pinned"


@dataclass(frozen=True, slots=True)
class Row:
    subject: Subject
    used_cores: Figure
    limit_cores: Figure
    throttled_ratio: Figure  # of the window's periods, by its own quota or the worst above it
    wait_ratio: Figure  # of the time that it could run, less what throttling explains
    remote_ratio: Figure  # of its anonymous memory
    cpus: IdSet | None
    numa_nodes: IdSet | None
    pinned: bool
    findings: tuple[Finding, ...]  # ranked


@dataclass(frozen=True, slots=True)
class CpuUse:
    cpu: int
    numa_node: int | None
    pool: Pool
    pod: str | None  # NAMESPACE/NAME, where it is pinned
    busy_ratio: float | None


@dataclass(frozen=True)
class Overview:
    window_seconds: float | None
    cpus: tuple[CpuUse, ...]  # by NUMA node, and the threads of a core side by side
    rows: tuple[Row, ...]  # in the order of their worst findings, then the busiest first
    node_findings: tuple[Finding, ...]
    unseen: str | None  # why workloads may be missing from the rows


def overview(window: Window, thresholds: Thresholds, reserved: IdSet = EMPTY) -> Overview:
    scene = Scene(window, thresholds)
    findings: defaultdict[Subject, list[Finding]] = defaultdict(list)
    for finding in diagnose(window, thresholds).findings:
        findings[finding.subject].append(finding)
    ranks = {subject: rank for rank, subject in enumerate(findings)}

    def badness(row: Row) -> tuple[int, float, str]:
        used = 0 if isinstance(row.used_cores, NoFigure) else row.used_cores
        return ranks.get(row.subject, len(ranks)), -used, str(row.subject)

    rows = sorted((_row(case, tuple(findings[case.subject])) for case in scene.cases), key=badness)
    return Overview(scene.length, tuple(_cpus(scene, reserved)), tuple(rows), tuple(findings[NODE]), _unseen(scene))


def pod_name(subject: Subject) -> str:
    return f"{subject.namespace}/{subject.pod}"


def _row(case: Case, findings: tuple[Finding, ...]) -> Row:
    def measured(figure: Callable[[Case], Figure]) -> Figure:
        try:
            return figure(case)
        except Unknown:
            return NoFigure.UNKNOWN

    group = case.group
    no_limit = NoFigure.DOES_NOT_APPLY if group.unlimited else NoFigure.UNKNOWN
    return Row(
        subject=case.subject,
        used_cores=NoFigure.UNKNOWN if case.used_cores is None else case.used_cores,
        limit_cores=group.quota.cores if group.quota else no_limit,
        throttled_ratio=measured(_throttled),
        wait_ratio=measured(_waited),
        remote_ratio=measured(_remote),
        cpus=group.cpus,
        numa_nodes=case.scene.machine.nodes_of(group.cpus) if group.cpus else None,
        pinned=bool(case.exclusive),
        findings=findings,
    )


def _throttled(case: Case) -> Figure:
    levels = case.scene.throttled(case.group), worst_above(case)
    return max((level.of_wall for level in levels if level), default=NoFigure.DOES_NOT_APPLY)


def _waited(case: Case) -> Figure:
    waiting = waiting_of(case)
    return waiting.ratio if waiting.run else NoFigure.DOES_NOT_APPLY


def _remote(case: Case) -> Figure:
    machine = case.scene.machine
    if len(machine.numa_nodes) == 1:
        return NoFigure.DOES_NOT_APPLY
    anon = known(private_memory(case.group.memory) or None, "its memory.numa_stat cannot be read")
    share = remote_share(anon, remote_nodes(machine, case.cpus))
    return NoFigure.DOES_NOT_APPLY if share is None or not any(anon.values()) else share


def _cpus(scene: Scene, reserved: IdSet) -> Iterator[CpuUse]:
    machine = scene.machine
    holders = {cpu: pod_name(case.subject) for case in scene.cases for cpu in case.exclusive or ()}
    # An assignment holds its CPUs even while its container does not run, as a finished init container's does.
    for (namespace, pod, _), placement in (scene.placement.assignments or {}).items():
        holders |= dict.fromkeys(placement.cpus or (), pod_name(Subject(namespace, pod)))
    first_thread = {cpu: core.lowest for core in machine.cores for cpu in core}
    groups: dict[int | None, IdSet] = {node.id: node.cpus for node in machine.numa_nodes.values()}
    groups[None] = machine.online_cpus - IdSet.union(groups.values())
    for node, cpus in groups.items():
        for cpu in sorted(cpus, key=lambda cpu: (first_thread.get(cpu, cpu), cpu)):
            pool = Pool.PINNED if cpu in holders else Pool.RESERVED if cpu in reserved else Pool.SHARED
            yield CpuUse(cpu, node, pool, holders.get(cpu), _busy(scene, cpu))


def _busy(scene: Scene, cpu: int) -> float | None:
    try:
        return min(1, max(0, scene.busy(IdSet([cpu]))))
    except Unknown:
        return None


def _unseen(scene: Scene) -> str | None:
    if scene.sample.mounts is None:
        return "any container, as there is no cgroup tree under sys/fs/cgroup"
    if scene.sample.unnamed_pods:
        return "pods that have no limit, and no name in var/log/containers"
    return None
