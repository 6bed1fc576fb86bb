"""The rules about getting a CPU, and keeping it: waiting, migration, affinity, and time lost to the host."""

import math
from typing import NamedTuple

from numaward.diagnosis import remedies
from numaward.diagnosis.cases import Case, Scene
from numaward.diagnosis.rules.throttling import worst_above
from numaward.diagnosis.verdicts import (
    Found,
    Outcome,
    RuledOut,
    Unknown,
    duration,
    graded,
    known,
    percent,
    reaches,
)
from numaward.model.findings import Advice, Severity
from numaward.model.idset import IdSet
from numaward.model.quantity import Quantity

_THREAD_FILE = "/proc/PID/task/TID/"
_STAT = "/proc/stat"
_HARDLY_RAN = RuledOut("it hardly ran")
_UNCROWDED = Advice(
    "Its CPUs were not seen to be full, so a larger request may not help. Look for threads that wake together.",
    (),
    "none",
)
_IDLE_CORES = 0.01
_MOST_NAMED = 3


class Waiting(NamedTuple):
    run: float
    wait: float
    unexplained: float  # the part of `wait` that throttling cannot account for
    source: str

    @property
    def ratio(self) -> float:
        return self.unexplained / (self.unexplained + self.run) if self.run else 0


def cpu_contention(case: Case) -> Outcome:
    thresholds, waiting = case.scene.thresholds, waiting_of(case)
    if waiting.run < thresholds.min_run_seconds:
        return _HARDLY_RAN
    if not reaches(waiting.ratio, thresholds.wait_ratio):
        throttled = reaches(waiting.wait / (waiting.wait + waiting.run), thresholds.wait_ratio)
        return RuledOut("throttling explains its waiting" if throttled else "it seldom waited for a CPU")
    summary = (
        f"it waited for a CPU {percent(waiting.ratio)} of the time that it could run "
        f"({duration(waiting.unexplained)} waiting, {duration(waiting.run)} running)"
    )
    evidence: dict[str, float | str] = {
        "run_seconds": waiting.run,
        "wait_seconds": waiting.wait,
        "wait_ratio": waiting.ratio,
        "cpus": str(case.reach),
    }
    try:
        busy = evidence["cpus_busy_ratio"] = case.scene.busy(case.reach)
        summary += f", and its CPUs were {percent(busy)} busy"
    except Unknown:
        busy = 0
    crowded = reaches(busy, thresholds.busy_ratio)
    if rivals := _neighbours(case):
        evidence["busiest_neighbours"] = ",".join(f"{rival.subject}({used:.2f})" for used, rival in rivals)
    severity = graded(waiting.ratio, thresholds.wait_severe_ratio) if crowded else Severity.INFO
    advice = _more_cpu(case, waiting, busy, rivals) if crowded else _UNCROWDED
    return Found(severity, waiting.ratio, summary, evidence, (waiting.source, _STAT), advice)


def narrow_affinity(case: Case) -> Outcome:
    scene, allowed = case.scene, known(case.threads.allowed, "its threads' affinities cannot be read")
    # The kernel leaves isolated CPUs out of every default affinity.
    offered = case.cpus - scene.machine.isolated_cpus
    if not allowed & offered or not allowed & offered < offered:
        return RuledOut("its threads may use all of its CPUs")
    busy = scene.busy(case.reach)
    try:
        waiting = waiting_of(case)
    except Unknown:
        waiting = None
    run = waiting.run if waiting else scene.used_seconds(case.group)
    if not reaches(busy, scene.thresholds.busy_ratio) or run < scene.thresholds.min_run_seconds:
        return RuledOut(f"its threads keep to CPUs {case.reach}, but those are enough")
    summary = (
        f"all {case.threads.threads} of its threads are confined to CPUs {case.reach}, which were {percent(busy)} "
        f"busy, although its cpuset is {case.cpus}"
    )
    evidence: dict[str, float | str] = {"allowed_cpus": str(case.reach), "cpuset": str(case.cpus)}
    evidence |= {"cpus_busy_ratio": busy} | ({"wait_ratio": waiting.ratio} if waiting else {})
    text = "Remove the affinity that it sets or inherits: taskset, numactl, OMP_PLACES, or CPUAffinity= on the runtime."
    lines = ("# until it restarts", f"taskset --all-tasks --cpu-list --pid {case.cpus} PID")
    advice = Advice(text, lines, "threads that were bound on purpose will move")
    severity = graded(waiting.ratio if waiting else 0, scene.thresholds.wait_severe_ratio)
    roomy = case.threads.busy_threads <= len(case.reach)
    if roomy and waiting and not reaches(waiting.ratio, scene.thresholds.wait_ratio):
        severity = Severity.INFO  # one thread on a CPU of its choice loses nothing
    return Found(severity, busy, summary, evidence, (_THREAD_FILE + "status", case.cpuset_file, _STAT), advice)


def cpu_migration(case: Case) -> Outcome:
    machine, thresholds, reach = case.scene.machine, case.scene.thresholds, case.reach
    nodes, caches = len(machine.nodes_of(reach)), sum(1 for cache in machine.l3_caches if cache & reach)
    if nodes <= 1 and caches <= 1:
        return RuledOut("its CPUs share one NUMA node and cache")
    run = known(case.threads.run_ns, "its threads' schedstat cannot be read") / 1e9
    if run < thresholds.min_run_seconds:
        return _HARDLY_RAN
    moves = known(case.threads.migrations, "its threads' sched files cannot be read")
    if not reaches(moves / run, thresholds.migrations_per_cpu_second):
        return RuledOut("its threads seldom changed CPU")
    across = f"{nodes} NUMA nodes" if nodes > 1 else f"{caches} L3 caches"
    summary = f"its threads changed CPU {moves / run:.0f} times for each second that they ran, across {across}"
    evidence = {"migrations": moves, "run_seconds": run, "numa_nodes": nodes, "l3_caches": caches}
    return Found(Severity.WARNING, moves / run, summary, evidence, (_THREAD_FILE + "sched",), remedies.pin(case))


def host_interference(case: Case) -> Outcome:
    if case.used_cores is not None and case.used_cores < _IDLE_CORES and not case.exclusive:
        return _HARDLY_RAN
    return interference_on(case.scene, case.reach)


def interference_on(scene: Scene, cpus: IdSet) -> Outcome:
    shares, thresholds = scene.cpu_shares(cpus), scene.thresholds
    interrupts = shares.irq + shares.softirq
    evidence: dict[str, float | str] = {"cpus": str(cpus), "steal_ratio": shares.steal, "interrupt_ratio": interrupts}
    if reaches(shares.steal, thresholds.steal_ratio):
        summary = f"the hypervisor took {percent(shares.steal)} of the time of CPUs {cpus}"
        text = "Move the work to another node, or to an instance type with dedicated CPUs."
        advice = Advice(text, ("kubectl cordon NODE",) if scene.sample.pods else (), "a restart, or a dearer machine")
        return Found(Severity.WARNING, shares.steal, summary, evidence, (_STAT,), advice)
    if not reaches(interrupts, thresholds.interrupt_ratio):
        return RuledOut("little time went to steal or interrupts")
    sources = [_STAT]
    if loudest := _loudest_interrupts(scene, cpus):
        evidence["busiest_interrupts"] = ", ".join(loudest)
        sources.append("/proc/interrupts")
    if scene.machine.online_cpus - cpus:
        lines = ("# irqbalance's environment", f"IRQBALANCE_BANNED_CPULIST={cpus}")
        advice = Advice("Steer the interrupts to other CPUs, or move the pod.", lines, "those CPUs take the load")
    else:
        advice = Advice("Move it, or the traffic that raises the interrupts, to another node.", (), "a restart")
    summary = f"interrupts took {percent(interrupts)} of the time of CPUs {cpus}"
    return Found(Severity.WARNING, interrupts, summary, evidence, tuple(sources), advice)


def waiting_of(case: Case) -> Waiting:
    """The time run and waited, from threads' schedstat or else cgroup pressure. Both count throttling as waiting."""
    scene, threads = case.scene, case.activity
    if threads and threads.run_ns is not None and threads.wait_ns is not None:
        run, wait, source = threads.run_ns / 1e9, threads.wait_ns / 1e9, _THREAD_FILE + "schedstat"
        span = threads.seconds * max(1, threads.busy_threads)
    else:
        missing = f"{case.no_threads}, and there is no cpu.pressure"
        wait = known(scene.growth(case.group, "cpu_pressure.waiting_us"), missing) / 1e6
        run, source, span = scene.used_seconds(case.group), case.file("pressure", "cpu.pressure"), scene.seconds
    # At worst, every busy thread waited through the whole of each throttled period.
    levels = scene.throttled(case.group) if case.group.quota else None, worst_above(case)
    throttled = span * min(1, sum(level.of_wall for level in levels if level))
    return Waiting(run, wait, max(0, wait - throttled), source)


def _neighbours(case: Case) -> list[tuple[float, Case]]:
    rivals: list[tuple[float, Case]] = []
    for used, other in case.scene.users:
        if used < 5 * _IDLE_CORES or len(rivals) == _MOST_NAMED:
            break
        nested = other.group in case.ancestors or case.group in other.ancestors
        if other is not case and not nested and other.reach & case.reach:
            rivals.append((used, other))
    return rivals


def _more_cpu(case: Case, waiting: Waiting, busy: float, rivals: list[tuple[float, Case]]) -> Advice:
    used = case.used_cores or waiting.run / case.scene.seconds
    wanted = remedies.round_up(used / (1 - waiting.ratio))
    if case.exclusive or used >= 0.9 * busy * len(case.reach) > 0:
        text = "Its own threads fill its CPUs: run fewer of them, or give it more CPUs or replicas."
        lines = remedies.limit_lines(case, case.group.path, math.ceil(wanted))
        lines = lines if case.exclusive and remedies.fits(case, math.ceil(wanted)) else ()
        return Advice(text, lines, "less work at once, or more of the cluster")
    others = f"; or move its busiest neighbour, {rivals[0][1].subject}" if rivals else ""
    if case.pod is None:
        lines = ("# in its systemd unit", "CPUWeight=500")
        return Advice(f"Raise its CPU weight{others}.", lines, "its neighbours wait instead")
    if case.guaranteed or (case.group.quota and wanted > case.group.quota.cores):
        wanted = max(wanted, remedies.round_up(1.25 * case.group.quota.cores) if case.group.quota else 0)
        cpu = f'{{cpu: "{Quantity(round(wanted * 1000))}"}}'
        lines = ("resources:", f"  requests: {cpu}", f"  limits: {cpu}")
    else:
        lines = ("resources:", f'  requests: {{cpu: "{Quantity(round(wanted * 1000))}"}}')
    if not remedies.fits(case, wanted):
        text = f"It needs more than this node can reserve: add replicas, or use a larger node{others}."
        return Advice(text, (), "more of the cluster")
    text = f"Raise its CPU request, which sets its share of busy CPUs, to at least what it needs{others}."
    return Advice(text, lines, "it reserves more of the node, and may be scheduled elsewhere")


def _loudest_interrupts(scene: Scene, cpus: IdSet) -> list[str]:
    earlier = scene.before.interrupts
    raised = {
        name: sum(count - earlier[name].get(cpu, 0) for cpu, count in counts.items() if cpu in cpus)
        for name, counts in scene.window.after.interrupts.items()
        if name in earlier
    }
    return [name for name in sorted(raised, key=lambda name: -raised[name])[:_MOST_NAMED] if raised[name] > 0]
