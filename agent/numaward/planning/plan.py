"""Takes every workload through the stages, in the cluster's order."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from numaward.model.cluster.autoscalers import Autoscaler
from numaward.model.cluster.constraints import Scoring
from numaward.model.cluster.plan import Placement, Plan, WorkloadPlan
from numaward.model.cluster.queues import QUEUE_LABEL
from numaward.model.cluster.workloads import Manifests, Workload
from numaward.model.pod import Amounts
from numaward.planning.admission import FirstFault, admit
from numaward.planning.autopilot import Autopilot
from numaward.planning.autoscaling import scaling
from numaward.planning.eviction import eviction_ranks, oom_scores
from numaward.planning.hosts import Host
from numaward.planning.quota import admission as quota
from numaward.planning.scheduling import Progress, Schedule
from numaward.planning.traps import pinning_policies, traps

_SCALABLE_KINDS = ("Deployment", "StatefulSet", "ReplicaSet", "ReplicationController", "Rollout")


def plan(
    given: Manifests,
    first_fault: FirstFault,
    *,
    autopilot: Autopilot | None,
    fair_sharing: bool,
    hosts: Sequence[Host] = (),
    scoring: Scoring = Scoring.LEAST_ALLOCATED,
    autoscalers: Sequence[Autoscaler] = (),
    loads: Mapping[Autoscaler, Amounts] | None = None,
    progress: Progress = lambda done, total: None,
) -> Plan:
    """The fate of every workload. Raises `BudgetExceeded`."""
    admissions = {workload: admit(workload, given, autopilot, first_fault) for workload in given.workloads}
    admitted = {workload: admission for workload, admission in admissions.items() if not admission.reason}
    verdicts, trees = quota.admit_jobs(given, admitted, fair_sharing)
    plans, policies = [], () if autopilot else pinning_policies(hosts)
    for (workload, admission), rank in zip(admissions.items(), eviction_ranks(admissions), strict=True):
        if admission.reason:
            plans.append(WorkloadPlan(workload, admission))
            continue
        if verdict := verdicts.get(workload):
            admission = replace(
                admission,
                constraints=quota.with_flavors(admission.constraints, verdict, given.queues),
                assumptions=admission.assumptions + quota.priority_assumptions(workload, admission, given.queues),
            )
        scores = oom_scores(admission.pod, workload.priority_class, None)
        plans.append(WorkloadPlan(workload, admission, verdict, scores, rank, tuple(traps(admission, policies))))
    schedule = Schedule({p.workload: p.admission for p in plans if p.runs}, hosts, scoring, progress) if hosts else None
    if schedule:
        memory = {host.node.name: host.node.memory_bytes for host in hosts}
        plans = [_placed(each, schedule, memory) if each.runs else each for each in plans]
    scaled, idle = _targets(given.workloads, autoscalers)
    plans = [_scaled(p, scaled[p.workload], loads or {}, schedule) if p.workload in scaled else p for p in plans]
    return Plan(tuple(plans), trees, tuple(dict.fromkeys((*_unmodelled(given), *idle))), given.passed_over)


def _placed(planned: WorkloadPlan, schedule: Schedule, memory: Mapping[str, int | None]) -> WorkloadPlan:
    """The workload's plan with its placements. A Burstable pod's OOM scores are kept only where all nodes agree."""
    workload, pod = planned.workload, planned.admission.pod
    placements = tuple(schedule.placements[workload])
    nodes = dict.fromkeys(each.node for each in placements if each.node and each.admitted)
    by_node = {node: oom_scores(pod, workload.priority_class, memory.get(node)) for node in nodes}
    found = {name: {each[name] for each in by_node.values()} for name in planned.oom_scores}
    agreed = {name: scores.pop() for name, scores in found.items() if len(scores) == 1}
    trap = schedule.too_large(workload)
    return replace(
        planned,
        placements=placements,
        oom_scores={**planned.oom_scores, **agreed},
        oom_scores_by_node=by_node,
        traps=(*planned.traps, trap) if trap else planned.traps,
    )


def _targets(
    workloads: Sequence[Workload], autoscalers: Sequence[Autoscaler]
) -> tuple[dict[Workload, Autoscaler], list[str]]:
    """The workloads that are scaled, and a word on each autoscaler that scales none."""
    scalable = {(each.kind, each.pod.ref): each for each in workloads if each.kind in _SCALABLE_KINDS}
    claims = Counter((each.target_kind, each.target) for each in autoscalers)
    scaled, idle = {}, []
    for each in autoscalers:
        key = each.target_kind, each.target
        subject = f"the HorizontalPodAutoscaler {each.name}, since {each.target_kind} {each.target}"
        if key not in scalable:
            idle.append(f"{subject} is not a workload of the input that can be scaled")
        elif claims[key] > 1:
            idle.append(f"{subject} has several, and then none acts")
        else:
            scaled[scalable[key]] = each
    return scaled, idle


def _scaled(
    planned: WorkloadPlan, autoscaler: Autoscaler, loads: Mapping[Autoscaler, Amounts], schedule: Schedule | None
) -> WorkloadPlan:
    def place(replicas: int) -> Sequence[Placement]:
        return schedule.scaled(planned.workload, replicas) if schedule and planned.placements is not None else ()

    if planned.admission.reason:
        return planned
    pod, replicas = planned.admission.pod, planned.workload.replicas or 0
    return replace(planned, scaling=scaling(autoscaler, pod, replicas, loads.get(autoscaler, {}), place))


def _unmodelled(given: Manifests) -> Iterator[str]:
    yield from given.unmodelled
    for workload in given.workloads:
        if QUEUE_LABEL in workload.labels and workload.kind not in quota.QUEUED_KINDS:
            yield "Kueue for other kinds than Jobs"
        elif QUEUE_LABEL in workload.labels and not given.queues.cluster_queues:
            yield "Kueue's quota, since the input has no ClusterQueue"
