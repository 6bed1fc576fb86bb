"""The rules about time lost to memory management: reclaim, compaction, NUMA balancing and TLB shootdowns."""

from numaward.diagnosis.cases import Case, Scene
from numaward.diagnosis.verdicts import Found, Outcome, RuledOut, Unknown, graded, known, percent, reaches, size
from numaward.model.findings import Advice, Severity
from numaward.model.idset import IdSet
from numaward.model.observation import MemoryUse
from numaward.model.samples import CgroupSample

_VMSTAT = "/proc/vmstat"
_NEAR_ITS_LIMIT = 0.9
_LONGEST_RECLAIM_SECONDS = 0.1  # that one event at a limit can account for
_PAGES_A_STALL = 32  # what direct reclaim scans at a time
_ONLY_TIERING = 2  # a mode of kernel.numa_balancing
_HINT_FAULTS_INFO_SHARE = 0.2  # of the threshold
_NO_PRESSURE = "there is no memory.pressure"


def memory_limit_stalls(case: Case) -> Outcome:
    """Reclaim at the workload's own `memory.high` or `memory.max`, or else at its pod's."""
    outcome = _at_limit(case, case.group, "its")
    pod_group = case.pod.cgroup if case.pod and case.pod.cgroup in case.ancestors else None
    if isinstance(outcome, RuledOut) and pod_group and pod_group.path in case.scene.before.memory:
        return _at_limit(case, pod_group, "its pod's")
    return outcome


def memory_stalls(case: Case) -> Outcome:
    """Stalls that the workload's own limits do not explain. The node's findings usually do."""
    stalled = known(_stalled_ratio(case), _NO_PRESSURE)
    if not reaches(stalled, case.scene.thresholds.memory_pressure_ratio):
        return RuledOut("it seldom stalled on memory")
    try:
        if isinstance(memory_limit_stalls(case), Found):
            return RuledOut("its stalls are at a limit of its own")
    except Unknown:
        pass
    text = "Look for what takes its pages away: swap, a limit on a cgroup above it, or a node that is short of memory."
    advice = Advice(text, ("vmstat 1  # si, so and bi show pages coming back",), "none")
    severity = graded(stalled, case.scene.thresholds.memory_severe_ratio)
    summary, sources = (
        f"it stalled on memory {percent(stalled)} of the time",
        (case.file("pressure", "memory.pressure"),),
    )
    return Found(severity, stalled, summary, {"memory_pressure_ratio": stalled}, sources, advice)


def direct_reclaim(scene: Scene) -> Outcome:
    paging = scene.window.after.paging
    stalls = scene.paging_rate("allocstall")
    scanned = scene.paging_rate("pgscan_direct")
    if scanned is not None and (stalls is None or paging.zone_reclaim_mode):  # zone reclaim counts no stalls
        stalls = max(stalls or 0, scanned / _PAGES_A_STALL)
    stalls = known(stalls, "proc/vmstat does not count direct reclaim")
    if not reaches(stalls, scene.thresholds.reclaim_stalls_per_second):
        return RuledOut("allocations seldom had to reclaim memory themselves")
    summary = f"allocations stalled in direct reclaim {stalls:.0f} times a second, because free memory ran out"
    evidence = {"stalls_per_second": stalls} | ({} if scanned is None else {"pages_scanned_per_second": scanned})
    if paging.zone_reclaim_mode:
        text = "vm.zone_reclaim_mode makes a NUMA node reclaim rather than borrow from another: turn it off."
        advice = Advice(text, ("sysctl vm.zone_reclaim_mode=0",), "more memory ends up remote")
    else:
        text = "Let the kernel reclaim earlier in the background, and if that is not enough, move a large pod away."
        advice = Advice(text, ("sysctl vm.watermark_scale_factor=200",), "2% of the memory stays free")
    return Found(Severity.WARNING, stalls, summary, evidence, (_VMSTAT,), advice)


def compaction_stalls(scene: Scene) -> Outcome:
    stalls = known(scene.paging_rate("compact_stall"), "proc/vmstat does not count compaction")
    if not reaches(stalls, scene.thresholds.compaction_stalls_per_second):
        return RuledOut("allocations seldom waited for compaction")
    summary = f"allocations stalled {stalls:.0f} times a second while the kernel compacted memory"
    evidence: dict[str, float | str] = {"stalls_per_second": stalls}
    defrag = scene.window.after.paging.huge_page_defrag
    if defrag in ("defer", "never"):
        text = "Transparent huge pages do not wait here, so these are other large allocations: compact ahead of them."
        advice = Advice(text, ("sysctl vm.compaction_proactiveness=50",), "more compaction in the background")
    else:
        summary += " for transparent huge pages" if defrag else ", most likely for transparent huge pages"
        lines = ("echo defer > /sys/kernel/mm/transparent_hugepage/defrag",)
        advice = Advice("Let huge pages be assembled in the background.", lines, "more memory starts in small pages")
    return Found(
        Severity.WARNING, stalls, summary, evidence | ({"defrag": defrag} if defrag else {}), (_VMSTAT,), advice
    )


def numa_balancing(case: Case) -> Outcome:
    scene = case.scene
    if scene.sample.balancing.mode == 0:
        return RuledOut("automatic NUMA balancing is off")
    faults = scene.memory_growth(case.group, "hint_faults")
    if faults is None:
        if scene.paging_rate("numa_hint_faults") == 0:
            return RuledOut("NUMA balancing caused no faults on this node")
        raise Unknown("this kernel does not count NUMA balancing for each cgroup")
    run = scene.used_seconds(case.group)
    moved = scene.memory_growth(case.group, "pages_migrated")
    return _balancing(scene, "it", faults, run, moved, case.file("memory", "memory.stat"))


def numa_balancing_anywhere(scene: Scene) -> Outcome:
    """The same for the whole node, since kernels before 6.12 count it only there."""
    if scene.sample.balancing.mode == 0:
        return RuledOut("automatic NUMA balancing is off")
    faults = known(scene.paging_rate("numa_hint_faults"), "proc/vmstat does not count NUMA balancing") * scene.seconds
    online, moved = scene.machine.online_cpus, scene.paging_rate("numa_pages_migrated")
    run = scene.busy(online) * len(online) * scene.seconds if faults else 0
    return _balancing(scene, "the node", faults, run, moved and moved * scene.seconds, _VMSTAT)


def tlb_shootdowns(scene: Scene) -> Outcome:
    rates = scene.interrupt_rates
    by_cpu = next((each for name, each in rates.items() if name.startswith("TLB ")), None)
    by_cpu = known(by_cpu, "proc/interrupts does not count TLB shootdowns, as only x86 does")
    hot = IdSet(cpu for cpu, rate in by_cpu.items() if reaches(rate, scene.thresholds.shootdowns_per_second))
    if not hot:
        return RuledOut("no CPU took many TLB shootdowns")
    most = max(by_cpu.values())
    summary = f"CPUs {hot} each took up to {most:.0f} TLB shootdowns a second, because a process keeps unmapping memory"
    evidence: dict[str, float | str] = {"cpus": str(hot), "shootdowns_per_second": most}
    # A shootdown reaches only the CPUs that run the same process, so its sender is also its victim.
    suspects = [
        case
        for _, case in scene.users
        if case.activity and case.activity.threads > 1 and any(case.activity.run_by_cpu.get(cpu) for cpu in hot)
    ]
    alone = len(suspects) == 1 and 2 * sum(bool(suspects[0].threads.run_by_cpu.get(cpu)) for cpu in hot) >= len(hot)
    owner = scene.pinned_to(hot) or (suspects[0].subject if alone else None)
    if suspects and not owner:
        evidence["busiest_there"] = ",".join(str(case.subject) for case in suspects[:3])
    text = "Have its allocator keep freed memory rather than return it to the kernel at once, or run fewer threads."
    lines = (
        "env:",
        '  - {name: MALLOC_TRIM_THRESHOLD_, value: "268435456"}  # glibc',
        '  - {name: MALLOC_MMAP_THRESHOLD_, value: "33554432"}',
        '  - {name: MALLOC_CONF, value: "dirty_decay_ms:60000"}  # jemalloc',
    )
    advice = Advice(text, lines, "it holds more memory")
    return Found(Severity.WARNING, most, summary, evidence, ("/proc/interrupts",), advice, subject=owner)


def _stalled_ratio(case: Case) -> float | None:
    """Pressure is a share of the wall clock, whatever the number of CPUs."""
    stalled_us = case.scene.growth(case.group, "memory_pressure.waiting_us")
    return None if stalled_us is None else min(1, stalled_us / 1e6 / case.scene.seconds)


def _own_events(case: Case, group: CgroupSample, counter: str) -> int | None:
    """The events at this cgroup's own limit. On cgroup v2 a pod also counts those at its containers' limits."""
    scene = case.scene
    events = scene.memory_growth(group, counter)
    if not (events and case.pod and scene.sample.mounts and scene.sample.mounts.version == 2) or group is case.group:
        return events
    below = (scene.memory_growth(each.cgroup, counter) or 0 for each in case.pod.containers if each.under_pod)
    return max(0, events - sum(below))


def _node_reclaims(scene: Scene) -> bool:
    try:
        return isinstance(direct_reclaim(scene), Found)
    except Unknown:
        return False


def _at_limit(case: Case, group: CgroupSample, whose: str) -> Outcome:
    scene, thresholds = case.scene, case.scene.thresholds
    stalled, use = _stalled_ratio(case), scene.window.after.memory.get(group.path, MemoryUse())
    at_high, at_max = (_own_events(case, group, counter) for counter in ("high_events", "limit_events"))
    kills, refaults = (scene.memory_growth(case.group, counter) for counter in ("oom_kills", "refaults"))
    too_few = at_max is not None and at_max * _LONGEST_RECLAIM_SECONDS < (stalled or 0) * scene.seconds
    if at_max is None and use.bytes:  # without the counters, being at a limit has to do
        at_high, at_max = (
            bool(most and use.bytes >= _NEAR_ITS_LIMIT * most) for most in (use.high_bytes, use.limit_bytes)
        )
    kills = 0 if at_max == 0 else kills  # those came from the node's own shortage
    calm = stalled is not None and not reaches(stalled, thresholds.limit_stall_ratio)
    if calm and not kills:
        return RuledOut("it seldom stalled on memory")
    if not known(at_max, "its memory.events cannot be read") and not at_high:
        return RuledOut("it did not reach a memory limit")
    if too_few and not (at_high or kills) and _node_reclaims(scene):
        return RuledOut("it reached its limit too seldom to explain its stalls, and the node is short of memory")
    if stalled is None and not kills:
        # Without pressure, only pages that had to be read again tell reclaim that hurts from reclaim of a cold cache.
        rate = known(refaults, f"{_NO_PRESSURE}, and its refaults cannot be read") / scene.seconds
        if not reaches(rate, thresholds.refaults_per_second):
            return RuledOut("what was reclaimed at its limit was not needed again")
    file, limit = ("memory.high", use.high_bytes) if at_high and not kills else ("memory limit", use.limit_bytes)
    if kills:
        harm = f"it had {kills} OOM kill(s)"
    elif stalled is None:
        harm = f"it read {(refaults or 0) / scene.seconds:.0f} pages a second again that had been reclaimed"
    else:
        harm = f"it stalled {percent(stalled)} of the time in reclaim"
    summary = f"{harm} at {whose} {file}" + (f" of {size(limit)}" if limit else "")
    figures = {"memory_pressure_ratio": stalled, "high_events": at_high, "limit_events": at_max, "oom_kills": kills}
    figures |= {"refaulted_pages": refaults, "used_bytes": use.bytes, "high_bytes": use.high_bytes}
    evidence = {name: value for name, value in (figures | {"limit_bytes": use.limit_bytes}).items() if value}
    severity = Severity.SEVERE if kills else graded(stalled or 0, thresholds.memory_severe_ratio)
    sources = (
        scene.file("memory", group.path, "memory.events", "memory.failcnt"),
        case.file("pressure", "memory.pressure"),
    )
    advice = _more_memory(case, use, at_high=file == "memory.high")
    return Found(severity, stalled or 0, summary, evidence, sources[: 1 + (stalled is not None)], advice)


def _more_memory(case: Case, use: MemoryUse, *, at_high: bool) -> Advice:
    text = "Raise its memory limit, or make it need less. Its real demand cannot be seen: add half, and look again."
    if at_high and case.pod:
        text += " The kubelet's MemoryQoS sets memory.high between the request and the limit; equal ones remove it."
    present = use.limit_bytes or use.high_bytes or use.bytes
    lines: tuple[str, ...] = ()
    if present and (wanted := present * 3 // 2 >> 20) < (case.scene.machine.memory_bytes or 1 << 62) >> 20:
        amount = f"{{memory: {wanted}Mi}}"
        request = [f"  requests: {amount}"] if at_high or case.guaranteed else []
        unit = ("# in its systemd unit", f"Memory{'High' if at_high else 'Max'}={wanted}M")
        lines = ("resources:", *request, f"  limits: {amount}") if case.pod else unit
    return Advice(text, lines, "it takes more of the node's memory")


def _balancing(scene: Scene, who: str, faults: float, run: float, moved: float | None, source: str) -> Outcome:
    thresholds = scene.thresholds
    rate = faults / max(run, thresholds.min_run_seconds)
    if not reaches(rate, _HINT_FAULTS_INFO_SHARE * thresholds.hint_faults_per_cpu_second):
        return RuledOut("NUMA balancing caused few faults")
    summary = (
        f"automatic NUMA balancing keeps unmapping pages: {who} took {rate:.0f} faults for each second of CPU time"
    )
    evidence = {"hint_faults": faults, "run_seconds": run} | ({"pages_migrated": moved} if moved else {})
    keep = _ONLY_TIERING if scene.sample.balancing.tiering else 0
    if scene.sample.balancing.mode == _ONLY_TIERING:
        text = "These faults promote pages from slow memory. Bind its memory to DRAM, or slow the promotion down."
        advice = Advice(
            text, ("sysctl kernel.numa_balancing_promote_rate_limit_MBps=256",), "hot pages stay slow longer"
        )
    else:
        text = "Turn automatic NUMA balancing off, and place memory by pinning instead."
        advice = Advice(text, (f"sysctl kernel.numa_balancing={keep}",), "pages no longer follow unpinned threads")
    severity = Severity.WARNING if reaches(rate, thresholds.hint_faults_per_cpu_second) else Severity.INFO
    return Found(severity, rate, summary, evidence, (source,), advice)
