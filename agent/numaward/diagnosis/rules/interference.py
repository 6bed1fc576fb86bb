"""The rules about time that others take from a workload's CPUs: the hypervisor, interrupts and stray tasks."""

import re
import shlex
from collections.abc import Mapping
from dataclasses import replace

from numaward.diagnosis.cases import Case, Scene, summed_on
from numaward.diagnosis.verdicts import Found, Outcome, RuledOut, Unknown, cores, graded, known, percent, reaches
from numaward.diagnosis.waiting import waiting_of
from numaward.model.findings import Advice, Severity, Subject
from numaward.model.idset import IdSet

_STAT, _INTERRUPTS = "/proc/stat", "/proc/interrupts"
_NOT_PINNED = RuledOut("it has no exclusive CPUs, so the rule does not apply")
_IDLE_CORES = 0.01
_MOST_NAMED = 3
_NOTABLE_SHARE = 0.02  # of a CPU's time, or of the time that a workload could run
_FLOOD = 5  # times the threshold: so many interrupts hurt, however little time the clock's ticks find in them
_TICK_ERROR = 0.03  # of a workload's CPU time, since proc/stat only samples it
_MANAGED = re.compile(r"nvme[0-9]+q[1-9]|virtio[0-9]+-req")  # queues whose affinity the kernel lets nobody write
_DEVICE_SOFTIRQS = ("NET_RX", "NET_TX", "BLOCK")


def host_interference(case: Case) -> Outcome:
    if case.used_cores is not None and case.used_cores < _IDLE_CORES and not case.exclusive:
        return RuledOut("it hardly ran")
    # A pinned workload depends on each of its CPUs, and another on those that it ran on.
    places = [IdSet([cpu]) for cpu in case.reach] if case.exclusive else [case.reach, case.home_cpus]
    return _interference(case.scene, places, places)


def interference_anywhere(scene: Scene) -> Outcome:
    """For the node. One CPU that serves interrupts is usual, and is judged through the workloads that run on it."""
    online = scene.machine.online_cpus
    outcome = _interference(
        scene, [online, *(IdSet([cpu]) for cpu in online if cpu in scene.sample.cpu_times)], [online]
    )
    if isinstance(outcome, Found) and any(case.used_cores for case in scene.cases):
        return replace(outcome, severity=Severity.INFO)  # the workloads were judged, and none of them suffered
    return outcome


def interrupts_on_pinned(case: Case) -> Outcome:
    scene, thresholds = case.scene, case.scene.thresholds
    if not (own := case.pin):
        return _NOT_PINNED
    devices = {name: rates for name, rates in scene.interrupt_rates.items() if name[0].isdigit()}
    soft = {name: rates for name, rates in scene.softirq_rates.items() if name in _DEVICE_SOFTIRQS}

    def rate_on(cpu: int) -> float:
        return max(sum(rates.get(cpu, 0) for rates in kind.values()) for kind in (devices, soft))

    hit = IdSet(cpu for cpu in own if reaches(rate_on(cpu), thresholds.interrupts_per_second))
    if not hit:
        known(scene.interrupt_rates or None, "proc/interrupts cannot be read")
        return RuledOut("devices raised few interrupts on its CPUs")
    rate, loudest = max(map(rate_on, hit)), _loudest(summed_on(devices, hit), thresholds.interrupts_per_second / 10)
    if not loudest and not _loudest(summed_on(soft, hit)):  # many quiet devices together
        loudest = _loudest(summed_on(devices, hit))
    flood = loudest and reaches(rate, _FLOOD * thresholds.interrupts_per_second)
    try:
        share = max(_interrupt_share(scene, IdSet([cpu])) for cpu in hit)
    except Unknown:
        if not flood:
            raise
        share = None
    named = loudest or [f"the softirq {name}" for name in _loudest(summed_on(soft, hit))]
    summary = f"its exclusive CPUs {hit} took up to {rate:.0f} interrupts a second, "
    summary += "" if share is None else f"and {percent(share)} of their time, "
    summary += f"most of them from {'IRQ ' * bool(loudest)}{named[0]}"
    evidence: dict[str, float | str] = {"cpus": str(hit), "interrupts_per_second": rate}
    evidence |= ({} if share is None else {"interrupt_ratio": share}) | {"busiest_interrupts": ", ".join(named)}
    others = scene.machine.online_cpus - scene.pinned_cpus
    price = "those CPUs take the load"
    if loudest and _MANAGED.search(loudest[0]):
        text = (
            f"The kernel manages IRQ {loudest[0]}, and refuses to move it. It follows I/O from the CPUs of its queue: "
            "do that I/O elsewhere, or keep such interrupts off the pinned CPUs at boot."
        )
        lines: tuple[str, ...] = ("# the kernel's command line", f"isolcpus=managed_irq,{scene.pinned_cpus}")
        price = "a reboot, and it helps only where a queue also has a CPU that is not listed"
    elif loudest:
        text = f"Steer IRQ {loudest[0]} to CPUs that are not pinned, and keep irqbalance from bringing it back."
        steer = f"echo {others} > /proc/irq/{loudest[0].split()[0]}/smp_affinity_list"
        lines = (steer, "# irqbalance's environment", f"IRQBALANCE_BANNED_CPULIST={scene.pinned_cpus}")
    else:
        text = "No device interrupts there, so this is packet steering or the pod's own traffic: check RPS and XPS."
        lines = ("grep . /sys/class/net/*/queues/*/?ps_cpus", f"# they should keep to CPUs {others}")
    hurts = flood or reaches(share or 0, _NOTABLE_SHARE)
    sources = (_INTERRUPTS if loudest else "/proc/softirqs", _STAT)
    advice = Advice(text, lines, price)
    return Found(Severity.WARNING if hurts else Severity.INFO, rate, summary, evidence, sources, advice)


def tasks_on_pinned(case: Case) -> Outcome:
    """Time on exclusive CPUs that was not the container's. The static policy moves only pods away, and no daemon."""
    scene, thresholds = case.scene, case.scene.thresholds
    if not (own := case.pin):
        return _NOT_PINNED
    shares, used = scene.cpu_shares(own), scene.used_seconds(case.group) / scene.seconds
    foreign = (shares.user + shares.nice + shares.system) * len(own) - used
    if not reaches(foreign, thresholds.foreign_task_ratio):
        return RuledOut("little else ran on its CPUs")
    # Without its threads, a workload is only known to be allowed there.
    unseen = {other.subject for _, other in scene.users if other is case or not other.activity}
    intruders = [each for each in scene.users_of(own) if each.subject not in unseen and each.cores >= foreign / 4]
    # Over many busy CPUs the error of the ticks could hide a whole intruder, so one that was seen there counts.
    seen = max((each.cores for each in intruders), default=0)
    if not reaches(max(seen, foreign - _TICK_ERROR * used), thresholds.foreign_task_ratio):
        return RuledOut("little else ran on its CPUs")
    try:
        waited = waiting_of(case).ratio
    except Unknown:
        if not intruders:
            raise
        waited = None
    if not intruders and not reaches(waited or 0, _NOTABLE_SHARE):
        return RuledOut("it did not wait for whatever else ran on its CPUs")
    culprit = intruders[0].subject if intruders else None
    summary = f"other tasks used {cores(foreign)} on its exclusive CPUs {own}"
    summary += f", above all {_described(culprit)}" if culprit else ""
    evidence: dict[str, float | str] = {"exclusive_cpus": str(own), "foreign_cores": foreign}
    evidence |= {} if waited is None else {"wait_ratio": waited}
    evidence |= {"intruders": ",".join(f"{who}({ran:.2f})" for ran, who in intruders)} if intruders else {}
    # proc/stat only samples, so without a culprit it takes clear harm to warn.
    sure = culprit or (reaches(waited or 0, thresholds.wait_ratio) and foreign >= 2 * thresholds.foreign_task_ratio)
    severity = graded(waited or 0, thresholds.wait_severe_ratio) if sure else Severity.INFO
    sources = (_STAT, "/proc/PID/task/TID/stat")
    return Found(severity, foreign, summary, evidence, sources, _keep_off(scene, culprit), culprit=culprit)


def _interference(scene: Scene, for_steal: list[IdSet], for_interrupts: list[IdSet]) -> Outcome:
    """The worst steal and the worst interrupt time among these sets of CPUs. The first of equals is named."""
    thresholds = scene.thresholds
    stolen = max(for_steal, key=lambda cpus: round(scene.cpu_shares(cpus).steal, 2))
    steal = scene.cpu_shares(stolen).steal
    cpus = max(for_interrupts, key=lambda cpus: round(_interrupt_share(scene, cpus), 2))
    interrupts = _interrupt_share(scene, cpus)
    interrupted, much_steal = reaches(interrupts, thresholds.interrupt_ratio), reaches(steal, thresholds.steal_ratio)
    evidence: dict[str, float | str] = {"cpus": str(cpus), "steal_ratio": steal, "interrupt_ratio": interrupts}
    if much_steal or (not interrupted and reaches(steal, thresholds.steal_info_ratio)):
        summary = f"the hypervisor took {percent(steal)} of the time of CPUs {stolen}"
        text = "Move the work to another node, or to an instance type with dedicated CPUs."
        advice = Advice(text, ("kubectl cordon NODE",) if scene.sample.pods else (), "a restart, or a dearer machine")
        severity = Severity.WARNING if much_steal else Severity.INFO
        return Found(severity, steal, summary, evidence | {"cpus": str(stolen)}, (_STAT,), advice)
    if not interrupted:
        return RuledOut("little time went to steal or interrupts")
    sources = [_STAT]
    if loudest := _loudest(scene.interrupts_on(cpus)):
        evidence["busiest_interrupts"] = ", ".join(loudest)
        sources.append(_INTERRUPTS)
    if scene.machine.online_cpus - cpus:
        lines = ("# irqbalance's environment", f"IRQBALANCE_BANNED_CPULIST={cpus}")
        advice = Advice("Steer the interrupts to other CPUs, or move the pod.", lines, "those CPUs take the load")
    else:
        advice = Advice("Move it, or the traffic that raises the interrupts, to another node.", (), "a restart")
    summary = f"interrupts took {percent(interrupts)} of the time of CPUs {cpus}"
    return Found(Severity.WARNING, interrupts, summary, evidence, tuple(sources), advice)


def _interrupt_share(scene: Scene, cpus: IdSet) -> float:
    shares = scene.cpu_shares(cpus)
    return shares.irq + shares.softirq


def _loudest(raised: Mapping[str, float], least: float = 0) -> list[str]:
    return [name for name in sorted(raised, key=lambda name: -raised[name])[:_MOST_NAMED] if raised[name] > least]


def _described(subject: Subject) -> str:
    return "the kernel's threads, or others at the top of the cgroup tree" if subject.cgroup == "/" else str(subject)


def _keep_off(scene: Scene, culprit: Subject | None) -> Advice:
    others = scene.machine.online_cpus - scene.pinned_cpus
    if culprit and culprit.pod:
        text = f"{culprit} should be in the shared pool. Find what writes its cpuset, and recreate that pod."
        return Advice(text, (), "that pod restarts")
    if culprit and culprit.cgroup == "/":
        text = "Keep the kernel's own work off the pinned CPUs: its work queues now, and RCU with rcu_nocbs at boot."
        mask = others.bits.to_bytes(others.bits.bit_length() // 8 + 1).hex(",", 4)
        return Advice(text, (f"echo {mask} > /sys/devices/virtual/workqueue/cpumask",), "the other CPUs take the load")
    who = str(culprit or "the node's daemons")
    text = f"Confine {who} to CPUs that are never pinned, such as the kubelet's reservedSystemCPUs."
    slice_name = next((name for name in str(culprit).split("/") if name.endswith(".slice")), "system.slice")
    spare = scene.placement.reserved_cpus or others
    return Advice(
        text, (f"systemctl set-property {shlex.quote(slice_name)} AllowedCPUs={spare}",), "they have fewer CPUs"
    )
