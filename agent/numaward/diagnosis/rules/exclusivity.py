"""The rules about exclusive CPUs: are they in force, are they really alone, and what is left for the rest?"""

import math

from numaward.diagnosis import remedies
from numaward.diagnosis.cases import Case, Scene, assignment_in
from numaward.diagnosis.verdicts import Found, Outcome, RuledOut, Unknown, cores, known, percent, reaches
from numaward.diagnosis.waiting import heaviest, waiting_of
from numaward.model.findings import Advice, Severity
from numaward.model.idset import IdSet
from numaward.model.observation import KubeletChange

_NOT_PINNED = RuledOut("it has no exclusive CPUs")
_STAT = "/proc/stat"
_PINNED_SHARE = 0.25  # of the CPUs


def pin_not_applied(case: Case) -> Outcome:
    scene = case.scene
    if not case.guaranteed or scene.placement.static_cpus is False:
        return _NOT_PINNED
    known(scene.placement.assignments, "the assignments of CPUs cannot be read")
    if not (assigned := case.exclusive):
        return _NOT_PINNED
    if case.cpus == assigned:
        return RuledOut("its cpuset is what was assigned")
    earlier = assignment_in(scene.before.placement, case.subject)
    if scene.earlier(case.group).cpus == assigned or not earlier or earlier.cpus != assigned:
        return RuledOut("its cpuset differed for only part of the window")
    summary = f"it was assigned CPUs {assigned}, but its cpuset was {case.cpus} throughout"
    text = "Find the other writer of cpusets, such as an NRI plugin, tuned or a script, then recreate the pod."
    advice = Advice(text, ("ls /opt/nri/plugins; systemctl status tuned",), "the pod restarts")
    evidence = {"assigned_cpus": str(assigned), "cpuset": str(case.cpus)}
    return Found(Severity.SEVERE, len(assigned), summary, evidence, (scene.placement.source, case.cpuset_file), advice)


def not_pinned(case: Case) -> Outcome:
    """A container whose owner may well believe that it is pinned."""
    placement = case.scene.placement
    if not case.guaranteed or placement.static_cpus is False or case.exclusive:
        return RuledOut("it is pinned" if case.exclusive else "nobody would expect it to be pinned")
    known(placement.static_cpus and placement.assignments, "the assignments of CPUs cannot be read")
    limit = known(case.group.quota, "it has no quota that would tell its size").cores
    if limit < 1:
        return RuledOut("it asks for less than one CPU")
    lines: tuple[str, ...] = ()
    if limit % 1:
        why, text = "that is not a whole number", "If it should be pinned, ask for whole CPUs."
        lines = remedies.limit_lines(case, case.group.path, math.ceil(limit))
    elif placement.by_nri:
        why = "it opted out, or no NUMA node had room"
        text = "If it should be pinned, `numaward explain` tells what is in the way."
    else:
        why = "its pod sets pod-level resources, or it started before the static policy was on"
        text = "If it should be pinned, remove `spec.resources`, and recreate the pod."
    summary = f"it is Guaranteed with {cores(limit)}, but runs in the shared pool and is not pinned: {why}"
    advice = Advice(text, lines, "the pod restarts, and those CPUs are lost to other pods")
    sources = tuple(filter(None, (placement.source, case.file("cpu", "cpu.max", "cpu.cfs_quota_us"))))
    return Found(Severity.INFO, limit, summary, {"limit_cores": limit}, sources, advice)


def core_shared(case: Case) -> Outcome:
    scene, own = case.scene, case.pin
    if not own:
        return _NOT_PINNED
    foreign = IdSet.union(core for core in scene.machine.cores if core & own) - own
    if not foreign:
        return RuledOut("it has its cores to itself")
    busy, sibling = max((scene.busy(IdSet([cpu])), cpu) for cpu in foreign)
    if not reaches(busy, scene.thresholds.sibling_busy_ratio):
        return RuledOut("the other threads of its cores were nearly idle")
    core = next(core for core in scene.machine.cores if sibling in core)
    holder = next((str(c.subject) for c in scene.cases if c.exclusive and sibling in c.exclusive), "the shared pool")
    summary = f"its CPU {core & own} shares a core with CPU {sibling} of {holder}, which was {percent(busy)} busy"
    whole = (len(own) + len(core) - 1) // len(core) * len(core)
    lines = ["resources:", f'  requests: {{cpu: "{whole}"}}', f'  limits: {{cpu: "{whole}"}}'] * (whole != len(own))
    text, price = "Ask for whole cores, and recreate the pod.", "it reserves whole cores"
    if not scene.placement.full_cores:
        text += " The option full-pcpus-only prevents this, but rejects every pod that asks for part of a core."
        lines += remedies.kubelet_lines(scene, KubeletChange.WHOLE_CORES)
    evidence: dict[str, float | str] = {"exclusive_cpus": str(own), "sibling_cpu": sibling, "sibling_busy_ratio": busy}
    sources = (f"/sys/devices/system/cpu/cpu{sibling}/topology/thread_siblings_list", _STAT)
    return Found(Severity.WARNING, busy, summary, evidence, sources, Advice(text, tuple(lines), price))


def shared_pool_squeezed(scene: Scene) -> Outcome:
    pinned = scene.pinned_cpus
    if not pinned:
        return RuledOut("nothing is pinned")
    # Where nobody tells, the pool is where the shared containers run.
    shared = [case.group.cpus for case in scene.cases if case.pod and not case.exclusive and case.group.cpus]
    pool = scene.placement.shared_cpus
    if pool is None:
        pool = (IdSet.union(shared) if shared else scene.machine.online_cpus) - pinned
    busy = scene.busy(pool) if pool else 1
    if not reaches(busy, scene.thresholds.pool_busy_ratio):
        return RuledOut("the shared pool has time to spare")
    # Pins are to blame only if their CPUs would have relieved the pool, and no one workload would just fill those too.
    online = scene.machine.online_cpus
    if pool and len(pinned) < _PINNED_SHARE * len(online):
        return RuledOut("the shared pool is busy, but pinned pods hold too little to be the cause")
    users = scene.users_of(pool)
    if len(pinned) < len(pool) and len(users) > 1 and (hog := heaviest(users, busy * len(pool))):
        return RuledOut(f"the shared pool is busy, but it is {hog.subject} that fills it")
    left = f"the shared pool ({pool}) was {percent(busy)} busy" if pool else "the shared pool is empty"
    summary = f"pinned pods hold {len(pinned)} of {len(scene.machine.online_cpus)} CPUs, and {left}"
    largest = max(scene.cases, key=lambda case: len(case.exclusive or ())).subject
    text = f"Run fewer pinned pods on this node; {largest.namespace}/{largest.pod} holds the most."
    advice = Advice(text, ("kubectl cordon NODE  # then delete a pinned pod",), "that pod restarts elsewhere")
    evidence: dict[str, float | str] = {"pinned_cpus": str(pinned), "shared_cpus": str(pool), "cpus_busy_ratio": busy}
    evidence["pinned_cpu_count"] = len(pinned)
    severity = Severity.INFO if pool and _nobody_waits(scene, pool) else Severity.WARNING
    return Found(severity, busy, summary, evidence, tuple(filter(None, (scene.placement.source, _STAT))), advice)


def _nobody_waits(scene: Scene, pool: IdSet) -> bool:
    """Whether workloads ran in the pool, and each was seen to get a CPU when it wanted one."""
    try:
        ratios = [waiting_of(case).ratio for _, case in scene.users if not case.exclusive and case.reach & pool]
    except Unknown:
        return False
    return bool(ratios) and not reaches(max(ratios), scene.thresholds.wait_ratio)
