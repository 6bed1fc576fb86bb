"""A plan as JSON. Amounts are Kubernetes quantities."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator

from numaward.model.cluster.plan import (
    Fit,
    MetricReading,
    Placement,
    Plan,
    QuotaFigures,
    QuotaNode,
    QuotaVerdict,
    Scaling,
    WorkloadPlan,
)
from numaward.model.cluster.queues import to_quantity
from numaward.model.quantity import Quantity
from numaward.report.decisions import containers_json
from numaward.report.values import amounts_json, cause_json, resources_json, unchecked_json


def plan_json(plan: Plan) -> dict[str, object]:
    return {
        "workloads": [_workload(each) for each in plan.workloads],
        "queues": list(_quota_nodes(plan.quota_trees, None)),
        "not_modelled": list(plan.unmodelled),
        "passed_over": dict(plan.passed_over),
    }


def _workload(planned: WorkloadPlan) -> dict[str, object]:
    workload, admission = planned.workload, planned.admission
    pod = None if admission.reason else admission.pod
    return {
        "kind": workload.kind,
        "namespace": workload.pod.ref.namespace,
        "name": workload.pod.ref.name,
        "replicas": workload.replicas,
        "admitted": pod is not None,
        "reason": admission.reason,
        "message": admission.message,
        "qos": pod and pod.qos,
        "containers": pod and {each.name: resources_json(each.resources) for each in pod.containers},
        "pod_resources": pod and pod.resources and resources_json(pod.resources),
        "effective_request": pod and amounts_json({name: size for name, size in pod.effective_request.items() if size}),
        "priority": admission.priority,
        "oom_score_adj": pod and dict(planned.oom_scores),
        "eviction_rank": planned.eviction_rank,
        "changes": [
            {
                "stage": edit.stage,
                "container": edit.container,
                "field": edit.field,
                "from": None if edit.before is None else str(edit.before),
                "to": str(edit.after),
                "rule": edit.rule,
            }
            for edit in admission.edits
        ],
        "quota": planned.quota and _quota(planned.quota),
        "placements": [
            _placement(each)
            | {"oom_score_adj": planned.oom_scores_by_node[each.node] if each.node and each.admitted else None}
            for each in planned.placements or ()
        ],
        "autoscaling": planned.scaling and _scaling(planned.scaling),
        "warnings": [{"code": trap.code, "message": trap.message} for trap in planned.traps],
        "assumptions": list(admission.assumptions),
        "not_modelled": list(workload.unmodelled),
    }


def _placement(placement: Placement) -> dict[str, object]:
    return {
        "node": placement.node,
        "admitted": placement.admitted,
        "reason": placement.reason,
        "message": placement.message,
        "cause": cause_json(placement.cause),
        "containers": None if placement.containers is None else containers_json(placement.containers),
        **unchecked_json(placement.unchecked),
        "score": placement.score,
        "ties": placement.ties,
        "alternative": placement.alternative,
    }


def _scaling(scaling: Scaling) -> dict[str, object]:
    autoscaler = scaling.autoscaler
    return {
        "name": autoscaler.name,
        "min_replicas": autoscaler.min_replicas,
        "max_replicas": autoscaler.max_replicas,
        "replicas": scaling.steps[-1] if scaling.loaded else None,
        "steps": list(scaling.steps),
        "metrics": [_metric(each) for each in scaling.metrics],
        "unknown_metrics": list(autoscaler.other_metrics),
        "fit": scaling.fit and _fit(scaling.fit),
        "fit_at_max": scaling.fit_at_max and _fit(scaling.fit_at_max),
    }


def _metric(reading: MetricReading) -> dict[str, object]:
    def figure(value: int | None) -> int | str | None:
        return value if value is None or reading.metric.is_utilization else str(Quantity(value))

    return {
        "name": reading.metric.name,
        "type": "Utilization" if reading.metric.is_utilization else "AverageValue",
        "target": figure(reading.metric.target),
        "value": figure(reading.value),
        "load": None if reading.load is None else str(reading.load),
        "load_at_max": None if reading.load_at_max is None else str(reading.load_at_max),
        "failure": reading.failure,
    }


def _fit(fit: Fit) -> dict[str, object]:
    return {
        "replicas": fit.replicas,
        "running": fit.running,
        "aligned": fit.aligned,
        "first_failure": fit.first_failure and _placement(fit.first_failure),
    }


def _quota(verdict: QuotaVerdict) -> dict[str, object]:
    return {
        "admitted": verdict.admitted,
        "queue": verdict.queue,
        "flavors": dict(verdict.flavors) if verdict.admitted else None,
        "charged": amounts_json(verdict.charged) if verdict.admitted else None,
        "borrowed": verdict.borrowed,
        "message": verdict.message,
    }


def _quota_nodes(nodes: Iterable[QuotaNode], parent: str | None) -> Iterator[dict[str, object]]:
    for node in nodes:
        yield {
            "kind": "ClusterQueue" if node.is_queue else "Cohort",
            "name": node.name,
            "parent": parent,
            "inactive": node.inactive,
            "share": node.share,
            "quota": _by_flavor(node, lambda figures: figures.total),
            "used": _by_flavor(node, lambda figures: figures.used),
            "available": _by_flavor(node, lambda figures: figures.available),
            "potential": _by_flavor(node, lambda figures: figures.potential),
            "share_after": node.share_after,
            "used_after": _by_flavor(node, lambda figures: figures.used_after),
        }
        yield from _quota_nodes(node.children, node.name)


def _by_flavor(node: QuotaNode, figure: Callable[[QuotaFigures], int]) -> dict[str, dict[str, str]]:
    nested: dict[str, dict[str, str]] = {}
    for (flavor, resource), figures in node.figures.items():
        nested.setdefault(flavor, {})[resource] = str(to_quantity(resource, figure(figures)))
    return nested
