"""Runs every rule over a window, and ranks what they find."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import TypeVar

from numaward.diagnosis.cases import Case, Scene
from numaward.diagnosis.rules import exclusivity, locality, scheduling, throttling
from numaward.diagnosis.verdicts import Found, Outcome, Unknown
from numaward.model.errors import InputError
from numaward.model.findings import NODE, Advice, Diagnosis, Finding, Rule, Severity, Subject, Verdict
from numaward.model.observation import Window
from numaward.model.samples import PodSample
from numaward.model.text import clean
from numaward.model.thresholds import Thresholds

_WORKLOAD_RULES: dict[Rule, Callable[[Case], Outcome]] = {
    Rule.PIN_NOT_APPLIED: exclusivity.pin_not_applied,
    Rule.LIMIT_TOO_LOW: throttling.limit_too_low,
    Rule.QUOTA_STRANDED: throttling.quota_stranded,
    Rule.BURSTS_THROTTLED: throttling.bursts_throttled,
    Rule.THROTTLED_BY_PARENT: throttling.throttled_by_parent,
    Rule.PINNED_WITH_QUOTA: throttling.pinned_with_quota,
    Rule.NARROW_AFFINITY: scheduling.narrow_affinity,
    Rule.BOUND_MEMORY_SHORT: locality.bound_memory_short,
    Rule.REMOTE_MEMORY: locality.remote_memory,
    Rule.CPU_CONTENTION: scheduling.cpu_contention,
    Rule.CORE_SHARED: exclusivity.core_shared,
    Rule.HOST_INTERFERENCE: scheduling.host_interference,
    Rule.REMOTE_DEVICE: locality.remote_device,
    Rule.CPU_MIGRATION: scheduling.cpu_migration,
    Rule.SPREAD_ACROSS_NUMA: locality.spread_across_numa,
}
_ORDER = {each: place for place, each in enumerate((*Severity, *Rule))}
_Judged = TypeVar("_Judged", Case, Scene)


def diagnose(window: Window, thresholds: Thresholds) -> Diagnosis:
    """Every rule's finding or verdict for every workload, with the findings ranked."""
    scene = Scene(window, thresholds)
    findings: list[Finding] = []
    ruled_out: list[Verdict] = []
    unmeasured = list(_hidden_workloads(scene))

    def judge(
        rule: Rule, subject: Subject, test: Callable[[_Judged], Outcome | list[Outcome]], judged: _Judged
    ) -> None:
        try:
            result = test(judged)
        except Unknown as missing:
            unmeasured.append(Verdict(rule, subject, clean(str(missing))))
            return
        for outcome in result if isinstance(result, list) else (result,):
            if isinstance(outcome, Found):
                findings.append(_finding(rule, subject, outcome))
            else:
                ruled_out.append(Verdict(rule, subject, clean(outcome.reason), outcome.noteworthy))

    for case in scene.cases:
        for rule, test in _WORKLOAD_RULES.items():
            judge(rule, case.subject, test, case)
    judge(Rule.NUMA_NODE_FULL, NODE, locality.numa_node_full, scene)
    judge(Rule.SHARED_POOL_SQUEEZED, NODE, exclusivity.shared_pool_squeezed, scene)
    if not any(finding.rule is Rule.HOST_INTERFERENCE for finding in findings):
        judge(Rule.HOST_INTERFERENCE, NODE, _interference_anywhere, scene)
    findings.sort(key=lambda each: (_ORDER[each.severity], _ORDER[each.rule], -each.weight, str(each.subject)))
    return Diagnosis(scene.length, tuple(findings), tuple(ruled_out), tuple(unmeasured))


def about(diagnosis: Diagnosis, target: str | None) -> Diagnosis:
    """The part of a diagnosis about `NAMESPACE/POD`, one of its containers, or a cgroup.

    The node's findings concern every target. Raises InputError.
    """
    if not target:
        return diagnosis
    verdicts: tuple[Finding | Verdict, ...] = (*diagnosis.findings, *diagnosis.ruled_out, *diagnosis.not_measurable)
    subjects = {each.subject for each in verdicts}
    chosen = {subject for subject in subjects if concerns(subject, target)}
    if chosen <= {NODE}:
        names = sorted({f"{each.namespace}/{each.pod}" for each in subjects if each.pod})
        near = [name for name in names if target.rpartition("/")[2] in name][:3]
        way_out = f"did you mean {' or '.join(near)}?" if near else "give NAMESPACE/POD, or nothing for the whole node"
        raise InputError(f"{target}: no such pod runs on this node; {way_out}")
    return replace(
        diagnosis,
        findings=tuple(each for each in diagnosis.findings if each.subject in chosen),
        ruled_out=tuple(each for each in diagnosis.ruled_out if each.subject in chosen),
        not_measurable=tuple(each for each in diagnosis.not_measurable if each.subject in chosen),
    )


def concerns(subject: Subject, target: str | None) -> bool:
    names: Sequence[str | None] = (subject.pod, f"{subject.namespace}/{subject.pod}") if subject.pod else ()
    return not target or subject == NODE or clean(target) in (*names, str(subject), subject.cgroup)


def _finding(rule: Rule, subject: Subject, found: Found) -> Finding:
    """The finding for a rule's result, with clean text, since any of it may quote a cgroup's path."""
    evidence = {
        name: clean(value) if isinstance(value, str) else round(value, 6) for name, value in found.evidence.items()
    }
    advice = Advice(clean(found.advice.text), tuple(map(clean, found.advice.change)), clean(found.advice.price))
    summary, sources = clean(found.summary), tuple(map(clean, found.sources))
    return Finding(rule, found.severity, subject, summary, evidence, sources, advice, found.weight, found.numa_map)


def _interference_anywhere(scene: Scene) -> Outcome:
    return scheduling.interference_on(scene, scene.machine.online_cpus)


def _hidden_workloads(scene: Scene) -> Iterator[Verdict]:
    """Verdicts for the workloads that cannot be measured, so that they do not pass for healthy."""
    hidden: list[tuple[Subject, str]] = []
    if scene.sample.mounts is None:
        hidden.append((NODE, "no cgroup tree was found under sys/fs/cgroup"))
    elif scene.sample.unnamed_pods:
        hidden.append((NODE, "pods without a limit that var/log/containers does not name are left out"))
    for pod in scene.sample.pods:
        names = [each.name for each in pod.containers if not each.measurable]
        names += pod.without_cgroup if pod.sandboxed or _runs_unseen(scene, pod) else ()
        reason = "it runs in a sandbox: only the pod as a whole can be measured"
        hidden += [(Subject(pod.ref.namespace, pod.ref.name, name), reason) for name in names]
    return (Verdict(rule, subject, reason) for subject, reason in hidden for rule in _WORKLOAD_RULES)


def _runs_unseen(scene: Scene, pod: PodSample) -> bool:
    """Whether a pod without container cgroups still uses CPU, as a virtual machine does. Otherwise it has ended."""
    if pod.containers or not pod.cgroup:
        return False
    used = Case(scene, NODE, pod.cgroup, pod).used_cores
    return used is None or used > 0
