"""Format 1 of a ledger row: one allocation as a JSON document.

The keys are spelt out here, and not taken from the model, because stored rows outlive every renaming.
"""

from __future__ import annotations

import json
from typing import Any

from numaward.model.allocation import Allocation, Holder, HolderKind, ProcessId
from numaward.model.decision import ContainerPlacement, MemoryBlock, PluginDevice
from numaward.model.idset import IdSet
from numaward.model.pod import Amounts, Container, ContainerKind, Pod, PodRef, Resources
from numaward.model.quantity import Quantity

Json = dict[str, Any]


def encode(allocation: Allocation) -> str:
    request, process = allocation.request, allocation.holder.process
    document: Json = {
        "id": allocation.id,
        "pod": allocation.pod and _ref_json(allocation.pod),
        "holder": allocation.holder.kind,
        "process": process and {"boot_id": process.boot_id, "pid": process.pid, "start_time": process.start_time},
        "created_at": allocation.created_at,
        "expires_at": allocation.expires_at,
        "ttl": allocation.ttl,
        "seen": allocation.seen,
        "request": {
            "key": _ref_json(request.ref),
            "containers": [
                {"name": c.name, "kind": c.kind, **_resources_json(c.resources)} for c in request.containers
            ],
            "resources": request.resources and _resources_json(request.resources),
            "overhead": _amounts_json(request.overhead),
        },
        "containers": [_placement_json(container) for container in allocation.containers],
    }
    if allocation.awaited:
        document["awaited"] = sorted(allocation.awaited)
    return json.dumps(document, separators=(",", ":"))


def decode(text: str) -> Allocation:
    """Raises ValueError, KeyError or TypeError."""
    document = json.loads(text)
    request, process = document["request"], document["process"]
    return Allocation(
        id=document["id"],
        pod=document["pod"] and _ref(document["pod"]),
        holder=Holder(
            HolderKind(document["holder"]),
            process and ProcessId(process["boot_id"], process["pid"], process["start_time"]),
        ),
        created_at=document["created_at"],
        expires_at=document["expires_at"],
        ttl=document["ttl"],
        seen=document["seen"],
        awaited=frozenset(document.get("awaited", ())),
        request=Pod(
            _ref(request["key"]),
            tuple(Container(c["name"], _resources(c), ContainerKind(c["kind"])) for c in request["containers"]),
            request["resources"] and _resources(request["resources"]),
            _amounts(request["overhead"]),
        ),
        containers=tuple(map(_placement, document["containers"])),
    )


def _ref_json(ref: PodRef) -> Json:
    return {"namespace": ref.namespace, "name": ref.name, "uid": ref.uid}


def _ref(stored: Json) -> PodRef:
    return PodRef(stored["namespace"], stored["name"], stored["uid"])


def _amounts_json(amounts: Amounts) -> Json:
    """In thousandths: a number reads back whatever its size, and a quantity's text has limits."""
    return {name: amount.milli for name, amount in amounts.items()}


def _amounts(stored: Json) -> Amounts:
    return {name: Quantity(milli) for name, milli in stored.items()}


def _resources_json(resources: Resources) -> Json:
    return {"requests": _amounts_json(resources.requests), "limits": _amounts_json(resources.limits)}


def _resources(stored: Json) -> Resources:
    return Resources(_amounts(stored["requests"]), _amounts(stored["limits"]))


def _placement_json(container: ContainerPlacement) -> Json:
    return {
        "name": container.name,
        "kind": container.kind,
        "cpus": _ids_json(container.cpus),
        "numa_nodes": _ids_json(container.numa_nodes),
        "memory": [{"resource": m.resource, "bytes": m.size, "nodes": str(m.numa_nodes)} for m in container.memory],
        "devices": [{"resource": d.resource, "id": d.id, "nodes": str(d.numa_nodes)} for d in container.devices],
    }


def _placement(stored: Json) -> ContainerPlacement:
    return ContainerPlacement(
        name=stored["name"],
        kind=ContainerKind(stored["kind"]),
        cpus=_ids(stored["cpus"]),
        numa_nodes=_ids(stored["numa_nodes"]),
        memory=tuple(MemoryBlock(m["resource"], m["bytes"], IdSet.parse(m["nodes"])) for m in stored["memory"]),
        devices=tuple(PluginDevice(d["resource"], d["id"], IdSet.parse(d["nodes"])) for d in stored["devices"]),
    )


def _ids_json(ids: IdSet | None) -> str | None:
    return None if ids is None else str(ids)


def _ids(stored: str | None) -> IdSet | None:
    return None if stored is None else IdSet.parse(stored)
