"""Format 1 of a ledger row: one allocation as a JSON document.

The keys are spelt out here, and not taken from the model, because stored rows outlive every renaming.
"""

import json
from dataclasses import fields
from typing import Any

from cattrs.gen import make_dict_structure_fn, make_dict_unstructure_fn, override

from numaward.model.allocation import Allocation, Holder, ProcessId
from numaward.model.decision import ContainerPlacement, MemoryBlock, PluginDevice
from numaward.model.pod import Container, Pod, PodRef, Resources
from numaward.store.codec import from_json, make_converter

_CONVERTER = make_converter()


def _declare(kind: Any, /, *same: str, **renamed: str) -> None:
    """Store these fields of `kind`, under their own names or the given keys. Each key is required on reading."""
    keys = {name: name for name in same} | renamed
    rules: Any = {f.name: override(rename=keys.get(f.name), omit=f.name not in keys) for f in fields(kind)}
    structure = make_dict_structure_fn(kind, _CONVERTER, **rules)
    _CONVERTER.register_structure_hook(kind, lambda row, _: structure({key: row[key] for key in keys.values()}, kind))
    _CONVERTER.register_unstructure_hook(kind, make_dict_unstructure_fn(kind, _CONVERTER, **rules))


# A class comes after the classes of its fields.
_declare(PodRef, "namespace", "name", "uid")
_declare(Resources, "requests", "limits")
_declare(Container, "name", "kind", "resources")
_declare(Pod, "containers", "resources", "overhead", ref="key")
_declare(MemoryBlock, "resource", size="bytes", numa_nodes="nodes")
_declare(PluginDevice, "resource", "id", numa_nodes="nodes")
_declare(ContainerPlacement, "name", "kind", "cpus", "numa_nodes", "memory", "devices")
_declare(ProcessId, "boot_id", "pid", "start_time")
_declare(Holder, "process", kind="holder")
_declare(
    Allocation, "id", "pod", "holder", "created_at", "expires_at", "ttl", "seen", "request", "containers", "awaited"
)


def encode(allocation: Allocation) -> str:
    """The row's text. The holder's keys lie in the row itself, and a container's resources in the container."""
    row = _CONVERTER.unstructure(allocation)
    row |= row.pop("holder")
    for container in row["request"]["containers"]:
        container |= container.pop("resources")
    if not row["awaited"]:
        del row["awaited"]
    return json.dumps(row, separators=(",", ":"))


def decode(text: str) -> Allocation:
    """The allocation in a row's text. Raises ValueError, KeyError or TypeError."""
    return from_row(json.loads(text))


def from_row(row: Any) -> Allocation:
    """The allocation in a parsed row. Raises ValueError, KeyError or TypeError."""
    containers = [container | {"resources": container} for container in row["request"]["containers"]]
    nested = {"holder": row, "request": row["request"] | {"containers": containers}}
    return from_json(Allocation, {"awaited": []} | row | nested, _CONVERTER)
