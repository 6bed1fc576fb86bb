"""The verdict of `preflight` as JSON."""

import shlex
from dataclasses import asdict

from numaward.model.preflight import PodForecast, Preflight
from numaward.report.values import unchecked_json


def preflight_json(verdict: Preflight) -> dict[str, object]:
    pool = verdict.shared_pool
    return {
        "starts": verdict.starts,
        "blockers": [asdict(blocker) for blocker in verdict.blockers],
        "warnings": [asdict(warning) for warning in verdict.warnings],
        **unchecked_json(verdict.unchecked),
        "pods": [_pod_json(pod) for pod in verdict.pods],
        "order_search": verdict.order_search and asdict(verdict.order_search),
        "shared_pool": pool
        and {
            "cpus": str(pool.cpus),
            "reserved_cpus": str(pool.reserved_cpus),
            "requested_cores": pool.requested.milli / 1000 if verdict.order_search else None,
        },
        "rollout": [
            {"summary": step.summary, "commands": [shlex.join(words) for words in step.commands]}
            for step in verdict.rollout
        ],
        "kubelet_modelled": verdict.release,
        "upgrade_from": verdict.upgrade_from,
    }


def _pod_json(pod: PodForecast) -> dict[str, object]:
    return {
        "namespace": pod.ref.namespace,
        "name": pod.ref.name,
        "outcome": pod.outcome,
        "exclusive_cpu_count": pod.exclusive_cpus,
        "pin_faults": [asdict(fault) for fault in pod.pin_faults],
        "reason": pod.refusal and pod.refusal.reason,
        "message": pod.refusal and pod.refusal.message,
        "failing_order": pod.failing_order and [str(ref) for ref in pod.failing_order],
    }
