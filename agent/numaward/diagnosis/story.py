"""Ties findings into one story: each cause first, and its effects after it, without advice of their own."""

from collections.abc import Sequence
from dataclasses import replace

from numaward.model.findings import NODE, Advice, Finding, FindingRef, Rule, Severity
from numaward.model.idset import IdSet

_ORDER = {each: place for place, each in enumerate((*Severity, *Rule))}
_QUOTA = (Rule.LIMIT_TOO_LOW, Rule.QUOTA_STRANDED, Rule.BURSTS_THROTTLED, Rule.THROTTLED_BY_PARENT)
_QUEUEING = (Rule.CPU_CONTENTION, Rule.CPU_MIGRATION)
_PAGING = (Rule.DIRECT_RECLAIM, Rule.COMPACTION_STALLS, Rule.MEMORY_STALLS)

# What each rule can bring about, in the same workload, or between a workload and the node.
_EFFECTS = {
    Rule.PIN_NOT_APPLIED: (*_QUEUEING, Rule.CORE_SHARED, Rule.TASKS_ON_PINNED, Rule.REMOTE_MEMORY, Rule.REMOTE_DEVICE),
    Rule.PINNED_WITH_QUOTA: _QUOTA,
    **dict.fromkeys(_QUOTA, (Rule.CPU_MIGRATION,)),
    Rule.MEMORY_LIMIT_STALLS: (Rule.TLB_SHOOTDOWNS,),
    Rule.NARROW_AFFINITY: _QUEUEING,
    Rule.THREADS_STACKED: (*_QUEUEING, Rule.NARROW_AFFINITY),
    Rule.BOUND_MEMORY_SHORT: (*_PAGING, Rule.NUMA_NODE_FULL),
    Rule.NUMA_NODE_FULL: (*_PAGING, Rule.REMOTE_MEMORY),
    Rule.DIRECT_RECLAIM: (Rule.COMPACTION_STALLS, Rule.MEMORY_STALLS, Rule.TLB_SHOOTDOWNS),
    Rule.COMPACTION_STALLS: (Rule.MEMORY_STALLS, Rule.TLB_SHOOTDOWNS),
    Rule.NUMA_BALANCING: (Rule.TLB_SHOOTDOWNS,),
    Rule.BPF_SCHEDULER: _QUEUEING,
    Rule.SHARED_POOL_SQUEEZED: _QUEUEING,
    Rule.TASKS_ON_PINNED: _QUEUEING,
    Rule.INTERRUPTS_ON_PINNED: (*_QUEUEING, Rule.HOST_INTERFERENCE),
    Rule.HOST_INTERFERENCE: (Rule.CPU_CONTENTION,),
    Rule.THERMAL_THROTTLING: (Rule.LOW_FREQUENCY,),
    Rule.CPU_CONTENTION: (Rule.CPU_MIGRATION,),
}


def told(findings: Sequence[Finding]) -> tuple[Finding, ...]:
    """The findings in reading order. A story ranks by its gravest finding, and then by its cause's rule."""
    ranked = sorted(findings, key=lambda each: (_ORDER[each.rule], -each.weight, str(each.subject)))
    of_node = [each for each in ranked if each.subject == NODE]
    by_subject: dict[object, list[Finding]] = {}
    for each in ranked:
        by_subject.setdefault(each.subject, []).append(each)

    def first_cause(effect: Finding) -> Finding:
        near = ranked if effect.subject == NODE else [*by_subject[effect.subject], *of_node]
        cause = next((each for each in near if _brings_about(each, effect)), None)
        return first_cause(cause) if cause else effect

    stories: dict[int, list[Finding]] = {}
    for each in ranked:
        cause = first_cause(each)
        story = stories.setdefault(id(cause), [cause])
        if cause is not each:
            story.append(_as_effect(each, cause))

    def rank(story: list[Finding]) -> tuple[int, int]:
        return min(_ORDER[each.severity] for each in story), _ORDER[story[0].rule]

    return tuple(each for story in sorted(stories.values(), key=rank) for each in story)


def _brings_about(cause: Finding, effect: Finding) -> bool:
    if cause.severity is Severity.INFO or effect.rule not in _EFFECTS.get(cause.rule, ()):
        return False
    if effect.rule is Rule.HOST_INTERFERENCE and "busiest_interrupts" not in effect.evidence:
        return False  # it is steal
    if Rule.NUMA_NODE_FULL in (cause.rule, effect.rule):
        full, other = (cause, effect) if cause.rule is Rule.NUMA_NODE_FULL else (effect, cause)
        running_there = any(each.cpus for each in other.numa_map if each.numa_node == full.evidence["numa_node"])
        return running_there or not other.numa_map
    if cause.rule is Rule.HOST_INTERFERENCE:  # the weights are shares of time: that taken away, and that waited
        return effect.culprit is None and cause.weight >= effect.weight / 2
    if cause.rule is Rule.THERMAL_THROTTLING:
        return bool(IdSet.parse(str(effect.evidence["cpus"])) & IdSet.parse(str(cause.evidence["cpus"])))
    if cause.rule is Rule.SHARED_POOL_SQUEEZED and "cpus" in effect.evidence:
        return bool(IdSet.parse(str(effect.evidence["cpus"])) & IdSet.parse(str(cause.evidence["shared_cpus"])))
    return True


def _as_effect(finding: Finding, cause: Finding) -> Finding:
    advice = Advice(f"This follows from {cause.rule} of {cause.subject}, so start there.", (), "none")
    return replace(finding, advice=advice, caused_by=FindingRef(cause.rule, cause.subject), culprit=cause.culprit)
