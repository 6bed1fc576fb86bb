"""The rules about CFS quotas: a container's own, and those above it."""

import re
from dataclasses import replace

from numaward.diagnosis.cases import Case, Throttled
from numaward.diagnosis.remedies import limit_lines, quota_lines, round_up, smaller_pool
from numaward.diagnosis.verdicts import Found, Outcome, RuledOut, cores, duration, graded, percent, reaches
from numaward.model.findings import Advice, Evidence, Rule, Severity

_NO_LIMIT = RuledOut("it has no CPU limit")
_NOT_THROTTLED = RuledOut("it was not throttled")
_SLICES_EXPIRED_BEFORE = (5, 4)
_QUOTA_LIFTED = "Kubelets from 1.33 set no quota on a pod with exclusive CPUs"


def limit_too_low(case: Case) -> Outcome:
    return _own_quota(case, Rule.LIMIT_TOO_LOW)


def quota_stranded(case: Case) -> Outcome:
    return _own_quota(case, Rule.QUOTA_STRANDED)


def bursts_throttled(case: Case) -> Outcome:
    return _own_quota(case, Rule.BURSTS_THROTTLED)


def throttled_by_parent(case: Case) -> Outcome:
    scene, own, above = case.scene, _binding(case), worst_above(case)
    own_periods = own.throttled_periods if own else 0
    felt_ns = scene.growth(case.group, "local_throttled_ns")
    if above is None or not above.throttled_periods:
        return _unseen_parent(case, felt_ns)
    if 2 * own_periods >= above.throttled_periods:
        return RuledOut("its own limit throttled it about as often")
    if felt_ns == 0 and case.used_cores == 0:
        return RuledOut("it was idle while the cgroup above it was throttled")
    is_pod = case.pod is not None and case.pod.cgroup is not None and case.pod.cgroup.quota_path == above.path
    whose = "its pod's quota" if is_pod else f"the quota of {above.path or '/'}"
    small = ", which is little" if (above.throttled_seconds or 1) / above.throttled_periods < 0.001 else ""
    summary = f"{whose} ({cores(above.quota.cores)}) stopped it in {_periods(above)}{small}"
    higher = _higher_limit(case, above)
    if case.exclusive and is_pod:
        advice = _lift_quota(case)
    elif is_pod:
        text = "Raise the pod's limit: `spec.resources` if it has one, else its containers', whose sum it is."
        advice = Advice(text, limit_lines(case, above.path, higher), "the pod's neighbours get less CPU when it bursts")
    else:
        lines = quota_lines(above.path, higher)
        advice = Advice(
            "Raise that cgroup's quota; its own limit is not at fault.",
            lines,
            "whatever runs beside that cgroup gets less CPU",
        )
    often = reaches(above.of_wall, scene.thresholds.throttled_info_ratio)
    severity = graded(above.of_wall, scene.thresholds.throttled_severe_ratio) if often else Severity.INFO
    evidence = {"cgroup": above.path or "/", **_evidence(above), "own_throttled_periods": own_periods}
    return Found(severity, above.of_wall, summary, evidence, _sources(case, above), advice)


def pinned_with_quota(case: Case) -> Outcome:
    if not case.exclusive:
        return RuledOut("it has no exclusive CPUs")
    pod_group = case.pod.cgroup if case.pod and case.pod.cgroup in case.ancestors else None
    groups = [group for group in (case.group, pod_group) if group]
    levels = [level for group in groups if group.quota and (level := case.scene.throttled(group))]
    worst = max(levels, key=lambda level: level.throttled_periods, default=None)
    if worst is None or not worst.throttled_periods:
        for group in groups:  # one level can prove it, but it takes both to rule it out
            case.scene.throttled(group)
        return _NOT_THROTTLED if worst else RuledOut("neither it nor its pod has a quota")
    whose = "its own" if worst.path == case.group.quota_path else "its pod's"
    summary = f"it has CPUs {case.exclusive} to itself, yet {whose} quota stopped it in {_periods(worst)}"
    evidence = {"exclusive_cpus": str(case.exclusive), "cgroup": worst.path, **_evidence(worst)}
    return Found(Severity.WARNING, worst.of_wall, summary, evidence, _sources(case, worst), _lift_quota(case))


def worst_above(case: Case) -> Throttled | None:
    levels = (level for group in case.ancestors if group.quota and (level := case.scene.throttled(group)))
    return max(levels, key=lambda level: level.of_wall, default=None)


def _binding(case: Case) -> Throttled | None:
    """The throttling by the container's quota, or by its pod's equal one, since the kernel may count it on either."""
    own = case.scene.throttled(case.group)
    if own and case.pod and case.pod.cgroup in case.ancestors and case.pod.cgroup:
        twin = case.scene.throttled(case.pod.cgroup) if case.pod.cgroup.quota else None
        alone = len(case.pod.containers) == 1
        if alone and twin and twin.quota.cores == own.quota.cores and twin.throttled_periods > own.throttled_periods:
            return twin
    return own


def _own_quota(case: Case, rule: Rule) -> Outcome:
    """The outcome of one of the three rules about the container's own quota, of which at most one fires."""
    level = _binding(case)
    if level is None or not level.throttled_periods:
        return _NOT_THROTTLED if level else _NO_LIMIT
    thresholds, used = case.scene.thresholds, case.scene.used_seconds(case.group)
    of_limit = used / case.scene.seconds / level.quota.cores
    spendable = level.throttled_periods * level.quota.quota_us / 1e6
    enough = level.periods >= thresholds.min_periods
    frequent = enough and reaches(level.of_active, thresholds.limit_throttled_ratio)
    told = f"throttled in {_periods(level)}, at {percent(of_limit)} of its limit of {cores(level.quota.cores)}"
    if frequent and reaches(of_limit, thresholds.limit_used_ratio):
        found = Rule.LIMIT_TOO_LOW
    elif level.throttled_periods >= thresholds.min_periods and used < thresholds.stranded_used_ratio * spendable:
        found = Rule.QUOTA_STRANDED
    elif reaches(level.of_wall, thresholds.throttled_info_ratio):
        found = Rule.BURSTS_THROTTLED
    else:
        calm = f"rare bursts: {told}; that is {percent(level.of_active)} of the periods in which it was active"
        return RuledOut(calm, noteworthy=frequent and rule is Rule.BURSTS_THROTTLED)
    if found is not rule:
        return RuledOut(f"its throttling is {found}")

    evidence = {**_evidence(level), "used_seconds": used, "limit_used_ratio": of_limit, **_more_evidence(case)}
    severity, advice = graded(level.of_wall, thresholds.throttled_severe_ratio), _raise_limit(case, level, rule)
    if rule is Rule.QUOTA_STRANDED:
        told += f"; those periods' quota was {duration(spendable)}, and it got {duration(used)} in all"
        evidence |= {"throttled_periods_quota_seconds": spendable, **_slice_evidence(case)}
    elif rule is Rule.BURSTS_THROTTLED:
        told += ": its bursts run out of quota, although its average fits"
        severity = severity if reaches(level.of_wall, thresholds.throttled_warning_ratio) else Severity.INFO
    usage = case.file("cpuacct", "cpu.stat", "cpuacct.usage")
    return Found(severity, level.of_wall, told, evidence, tuple(dict.fromkeys((*_sources(case, level), usage))), advice)


def _unseen_parent(case: Case, felt_ns: int | None) -> Outcome:
    """The finding for a quota above the readable part of the tree, which `cpu.stat.local` reveals."""
    extra = ((felt_ns or 0) - 2 * (case.scene.growth(case.group, "throttling.throttled_ns") or 0)) / 1e9
    if extra <= 0 or not reaches(extra / case.scene.seconds, case.scene.thresholds.throttled_info_ratio):
        return RuledOut("no quota above it ran out")
    felt = (felt_ns or 0) / 1e9
    summary = f"a quota above it stopped it for {duration(felt)}, summed over CPUs"
    lines = (f"# look at cpu.stat in each cgroup above {case.group.path}",)
    advice = Advice(
        "Find the limited cgroup above it, and raise its quota.",
        lines,
        "whatever runs beside that cgroup gets less CPU",
    )
    sources = (case.file("cpu", "cpu.stat.local"), case.file("cpu", "cpu.stat"))
    return Found(Severity.WARNING, 0, summary, {"local_throttled_seconds": felt}, sources, advice)


def _raise_limit(case: Case, level: Throttled, rule: Rule) -> Advice:
    measured, limit = case.scene.window.limit_advice.get(case.group.path), _higher_limit(case, level)
    if case.exclusive:
        return _lift_quota(case)
    release, old_kernel = _release(case), ""
    if rule is Rule.QUOTA_STRANDED and release and release < _SLICES_EXPIRED_BEFORE:
        old_kernel = " Kernels before 5.4 can lose unused slices outright, so a newer one helps too."
    # Below one CPU, even a single thread is throttled.
    if (pool := smaller_pool(case, level.quota.cores)) and level.quota.cores >= 1:
        return replace(pool, text=f"{pool.text} If it then falls behind, raise the limit, or add replicas.{old_kernel}")
    if limit >= len(case.group.cpus or case.scene.machine.online_cpus):
        return _remove_limit(case)
    step = "double it" if limit >= 2 * level.quota.cores else f"try {cores(limit)}"
    if measured and measured.low_cores and measured.high_cores:
        low, high = round_up(measured.low_cores), round_up(measured.high_cores)
        span = cores(high) if low >= high else f"between {low:g} and {cores(high)}"
        text = f"Raise the limit: {span} would end the throttling."
    elif level.of_active > 0.9:
        text = f"Raise the limit. Its demand cannot be known while it is always throttled: {step}, and look again."
    else:
        text = f"Raise the limit. Its bursts were not measured, so {step}, and look again."
    if rule is Rule.LIMIT_TOO_LOW:
        text += " Or add replicas." if case.pod else ""
    else:
        text += (
            f" Or size its thread pools to the limit{' and the CPUs that it runs on' * (rule is Rule.QUOTA_STRANDED)}."
        )
    text += old_kernel
    if rule is Rule.BURSTS_THROTTLED and level.quota.burst_us == 0 and case.pod is None:
        text += " This kernel also has CFS burst."
    price = "its neighbours get less CPU when it bursts"
    if case.guaranteed:
        price = "it reserves more of the node; dropping the limit instead would end its Guaranteed class"
    return Advice(text, limit_lines(case, level.path, limit) + (pool.change if pool else ()), price)


def _remove_limit(case: Case) -> Advice:
    text = "Remove the limit: only one as large as all of its CPUs would end the throttling. Or run fewer threads."
    if case.pod is None:
        return Advice(text, ("# in its systemd unit", "CPUQuota="), "its neighbours get less CPU when it bursts")
    price = "its neighbours get less CPU when it bursts" + ", and it is no longer Guaranteed" * case.guaranteed
    return Advice(text, ("resources:", "  limits: {cpu: null}"), price)


def _higher_limit(case: Case, level: Throttled) -> float:
    """The limit to advise, capped by the number of its CPUs and of its busy threads, above which no limit binds."""
    own = level.quota == case.group.quota  # a parent's larger quota serves others too, and has its own samples
    measured = case.scene.window.limit_advice.get(case.group.path if own else level.path)
    wanted = measured.high_cores if measured and measured.high_cores else 2 * level.quota.cores
    most = len(case.group.cpus or case.scene.machine.online_cpus)
    threads = case.activity
    # Short-lived processes are not seen, so the threads that were must account for what it used.
    if own and threads and threads.busy_threads > max(level.quota.cores, case.used_cores or 0):
        most = min(most, threads.busy_threads)
    return min(round_up(wanted), max(most, round_up(1.1 * level.quota.cores) if most <= level.quota.cores else 0))


def _lift_quota(case: Case) -> Advice:
    if case.scene.placement.by_nri:
        text = "NRI cannot lift a pod's quota. Lift it on the node, or pin with the kubelet's static policy."
        pod_group = case.pod.cgroup if case.pod and case.pod.cgroup else case.group
        file = case.scene.file("cpu", pod_group.quota_path, "cpu.max", "cpu.cfs_quota_us")
        command = f"echo {'max' if file.endswith('.max') else -1} > {file}"
        return Advice(text, (command,), "it lasts until the pod is resized or recreated")
    placement = case.scene.placement
    if placement.has_quota_gate is False:
        text = f"{_QUOTA_LIFTED}, and this one is {placement.kubelet_version}: upgrade it, and recreate the pod."
        return Advice(text, (), "an upgrade, and the pod restarts")
    if placement.quota_gate_on:
        text = f"{_QUOTA_LIFTED}. This one is {placement.kubelet_version}, so the pod may be older: recreate it."
        return Advice(text, (), "the pod restarts")
    lines = (
        "# kubelet 1.33 or later only, where it is the default",
        "featureGates: {DisableCPUQuotaWithExclusiveCPUs: true}",
    )
    if placement.has_quota_gate:
        text = f"{_QUOTA_LIFTED}, unless its gate is off, as here: turn it on, and recreate the pod."
        return Advice(text, lines, "the kubelet and the pod restart")
    return Advice(
        f"{_QUOTA_LIFTED}: use one, and recreate the pod.", lines, "the pod restarts, perhaps after an upgrade"
    )


def _periods(level: Throttled) -> str:
    count, each = level.throttled_periods, ""
    if level.throttled_seconds is not None:
        stalled = level.throttled_seconds / count
        each = f", for {duration(stalled)} each{' summed over CPUs' * (stalled * 1e6 > level.quota.period_us)}"
    return f"{count} of {max(count, round(level.wall_periods))} periods{each}"


def _evidence(level: Throttled) -> Evidence:
    evidence = {
        "limit_cores": level.quota.cores,
        "period_seconds": level.quota.period_us / 1e6,
        "wall_periods": round(level.wall_periods),
        "active_periods": level.periods,
        "throttled_periods": level.throttled_periods,
        "throttled_of_active_ratio": level.of_active,
    }
    return evidence if level.throttled_seconds is None else evidence | {"throttled_seconds": level.throttled_seconds}


def _more_evidence(case: Case) -> Evidence:
    measured = case.scene.window.limit_advice.get(case.group.path)
    evidence = {
        "busy_threads": case.activity.busy_threads if case.activity else None,
        "advised_low_cores": measured.low_cores if measured else None,
        "advised_high_cores": measured.high_cores if measured else None,
    }
    return {name: value for name, value in evidence.items() if value}


def _slice_evidence(case: Case) -> Evidence:
    node = case.scene.window.after
    evidence: dict[str, float | str | None] = {
        "cpus_used": len(case.activity.run_by_cpu) if case.activity else None,
        "slice_seconds": node.bandwidth_slice_us and node.bandwidth_slice_us / 1e6,
        "kernel": node.kernel_release,
    }
    return {name: value for name, value in evidence.items() if value}


def _release(case: Case) -> tuple[int, int] | None:
    match = re.match(r"([0-9]{1,4})\.([0-9]{1,4})", case.scene.window.after.kernel_release or "")
    return (int(match[1]), int(match[2])) if match else None


def _sources(case: Case, level: Throttled) -> tuple[str, ...]:
    files = (("cpu.stat", None), ("cpu.max", "cpu.cfs_quota_us"))
    return tuple(case.scene.file("cpu", level.path, *names) for names in files)
