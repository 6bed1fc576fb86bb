"""Takes every workload through the stages, in the cluster's order."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from numaward.model.plan import Plan, WorkloadPlan
from numaward.model.workloads import Manifests
from numaward.planning import quota
from numaward.planning.admission import FirstFault, admit
from numaward.planning.autopilot import Autopilot
from numaward.planning.eviction import eviction_ranks, oom_scores
from numaward.planning.traps import traps


def plan(given: Manifests, first_fault: FirstFault, *, autopilot: Autopilot | None, fair_sharing: bool) -> Plan:
    admissions = {workload: admit(workload, given, autopilot, first_fault) for workload in given.workloads}
    admitted = {workload: admission for workload, admission in admissions.items() if not admission.reason}
    verdicts, trees = quota.admit_jobs(given, admitted, fair_sharing)
    plans = []
    for (workload, admission), rank in zip(admissions.items(), eviction_ranks(list(admissions.values())), strict=True):
        if admission.reason:
            plans.append(WorkloadPlan(workload, admission))
            continue
        if verdict := verdicts.get(workload):
            admission = replace(admission, constraints=quota.with_flavors(admission.constraints, verdict, given.queues))
        scores = oom_scores(admission.pod, workload.priority_class, None)
        plans.append(WorkloadPlan(workload, admission, verdict, scores, rank, tuple(traps(admission, not autopilot))))
    return Plan(tuple(plans), trees, tuple(dict.fromkeys(_unmodelled(given))), given.passed_over)


def _unmodelled(given: Manifests) -> Iterator[str]:
    yield from given.unmodelled
    for workload in given.workloads:
        if quota.QUEUE_LABEL in workload.labels and workload.kind not in quota.QUEUED_KINDS:
            yield "Kueue for other kinds than Jobs"
        elif quota.QUEUE_LABEL in workload.labels and not given.queues.cluster_queues:
            yield "Kueue's quota, since the input has no ClusterQueue"
