"""Decisions, explanations and allocations as JSON."""

from collections.abc import Iterable

from numaward.model.allocation import ListedAllocation, Listing
from numaward.model.decision import ContainerPlacement, Decision, PluginDevice
from numaward.model.explanation import Explanation, Fix, Supply
from numaward.model.quantity import Quantity
from numaward.placement.releases import DEFAULT_RELEASE
from numaward.report.values import cause_json, kernel_list, rfc3339, unchecked_json


def containers_json(containers: Iterable[ContainerPlacement]) -> dict[str, object]:
    return {container.name: _container_json(container) for container in containers}


def decision_json(decision: Decision) -> dict[str, object]:
    return {
        "admitted": decision.admitted,
        "reason": decision.reason,
        "message": decision.message,
        "cause": cause_json(decision.cause),
        "containers": containers_json(decision.containers),
        "shared_cpus": str(decision.shared_cpus),
        "allocation_id": decision.allocation_id,
        "enforced": decision.enforced,
        **unchecked_json(decision.unchecked),
    }


def _container_json(container: ContainerPlacement) -> dict[str, object]:
    devices: dict[str, list[PluginDevice]] = {}
    for device in container.devices:
        devices.setdefault(device.resource, []).append(device)
    return {
        "cpus": kernel_list(container.cpus),
        "mems": kernel_list(container.mems),
        "numa_nodes": kernel_list(container.numa_nodes),
        "device_numa": {name: sorted(n for each in held for n in each.numa_nodes) for name, held in devices.items()},
        "device_ids": {name: [each.id for each in held] for name, held in devices.items()},
    }


def explanation_json(explanation: Explanation) -> dict[str, object]:
    return decision_json(explanation.decision) | {
        "explanation": explanation.text,
        "outlook": explanation.outlook,
        "supplies": [_supply_json(supply) for supply in explanation.supplies],
        "pin_faults": [
            {"code": fault.code, "container": fault.container, "field": fault.field, "message": fault.message}
            for fault in explanation.pin_faults
        ],
        "fixes": [_fix_json(fix) for fix in explanation.fixes],
        "kubelet_modelled": explanation.kubelet_modelled or DEFAULT_RELEASE.version,
    }


def _supply_json(supply: Supply) -> dict[str, object]:
    shares = [
        {
            "numa_nodes": kernel_list(share.numa_nodes),
            "free": _number(share.free),
            "total": _number(share.total),
            "holders": [{"pod": str(each.pod), "amount": _number(each.amount)} for each in share.holders],
        }
        for share in supply.shares
    ]
    return {"resource": supply.resource, "needed": _number(supply.needed), "blocked": supply.blocked, "shares": shares}


def _fix_json(fix: Fix) -> dict[str, object]:
    return {
        "kind": fix.kind,
        "summary": fix.summary,
        "price": fix.price,
        "changes": [{"field": change.field, "value": change.value} for change in fix.changes],
        "move": list(map(str, fix.move)),
        "containers": containers_json(fix.containers),
    }


def _number(size: Quantity) -> float:
    return size.units if size.is_whole else size.milli / 1000


def listing_json(listing: Listing) -> dict[str, object]:
    unknown = listing.ledger_problem and not listing.allocations
    return {
        "allocations": None if unknown else [allocation_json(each) for each in listing.allocations],
        "shared_cpus": kernel_list(listing.shared_cpus),
        "owner": listing.owner,
        "revision": listing.revision,
        "ledger_problem": listing.ledger_problem,
        "warnings": list(listing.warnings),
    }


def allocation_json(allocation: ListedAllocation) -> dict[str, object]:
    pod = allocation.pod
    return {
        "id": allocation.id,
        "namespace": pod and pod.namespace,
        "name": pod and pod.name,
        "uid": (pod and pod.uid) or None,
        "containers": containers_json(allocation.containers),
        "holder": {"kind": allocation.holder, "pid": allocation.pid},
        "enforced": allocation.enforced,
        "created_at": rfc3339(allocation.created_at),
        "expires_at": allocation.expires_at and rfc3339(allocation.expires_at),
    }
