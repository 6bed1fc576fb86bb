"""Reads the state files that the kubelet's managers keep.

A reader gives None for a file that is missing or unreadable, and raises InputError for one that is malformed. A
wrong checksum is not malformed: it covers Go's own rendering of the state, which changes between versions.
"""

import functools
import json
import posixpath
from collections import defaultdict
from collections.abc import Callable
from typing import TypeVar, cast

from numaward.host.root import Root
from numaward.kubernetes.documents.fields import Field
from numaward.model.decision import MemoryBlock, PluginDevice
from numaward.model.errors import InputError
from numaward.model.idset import MAX_ID, IdSet
from numaward.model.kubelet import CPU_CHECKPOINT, DEVICE_CHECKPOINT, FOLDER, MEMORY_CHECKPOINT, moved
from numaward.model.settings import POD_POOL, CpuCheckpoint, DeviceCheckpoint, MemoryCheckpoint, MemoryNode, MemoryTable

_MOST_BYTES = 2**64 - 1

_Checkpoint = TypeVar("_Checkpoint")


def read_cpu_checkpoint(root: Root, folder: str = FOLDER) -> CpuCheckpoint | None:
    return _read(root, moved(CPU_CHECKPOINT, folder), parse_cpu_checkpoint)


def read_memory_checkpoint(root: Root, folder: str = FOLDER) -> MemoryCheckpoint | None:
    return _read(root, moved(MEMORY_CHECKPOINT, folder), parse_memory_checkpoint)


def read_device_checkpoint(root: Root) -> DeviceCheckpoint | None:
    return _read(root, DEVICE_CHECKPOINT, parse_device_checkpoint)


def parse_cpu_checkpoint(document: object) -> CpuCheckpoint:
    file = Field.of(document, "cpu_manager_state")
    state = _payload(file)
    return CpuCheckpoint(
        policy=state.get("policyName").required("give the kubelet's cpu_manager_state file").text(),
        shared_cpus=state.get("defaultCpuSet").ids(),
        entries=_cpu_entries(state),
        checksum_holds=_cpu_checksum_holds(file),
    )


def _payload(file: Field) -> Field:
    """The state in a checkpoint. From 1.37 it is the JSON in `data`, and the keys beside it serve older kubelets."""
    data = file.get("data")
    if not data.is_set or data.value == "":
        return file
    try:
        return data._replace(value=json.loads(cast(str, data.value)))
    except (TypeError, ValueError, RecursionError):
        raise data.error("is not JSON in a string; drain the node, stop the kubelet and remove the file") from None


def _cpu_entries(state: Field) -> dict[str, dict[str, IdSet]]:
    """The containers' CPUs. A pod in `podEntries` (KEP-5526) holds its whole set, also what no container was given."""
    entries = {
        uid: {name: cpus.ids() for name, cpus in containers.entries()}
        for uid, containers in state.get("entries").entries()
    }
    for uid, pod in state.get("podEntries").entries():
        if rest := pod.get("cpuSet").ids() - IdSet.union(entries.get(uid, {}).values()):
            entries.setdefault(uid, {})[POD_POOL] = rest
    return entries


def _cpu_checksum_holds(file: Field) -> bool:
    """False only where the checksum is known to be wrong. How Go renders `podEntries` or `data` has not been seen."""
    stated = file.get("checksum")
    if file.get("data").is_set or file.get("podEntries").is_set or stated.value in (None, 0):
        return True
    return stated.integer(highest=_MOST_BYTES) == _cpu_checksum(file)


def _as_go(value: Field) -> str:
    if not isinstance(value.value, dict):
        return value.text()
    pairs = (f"{key}:{_as_go(value.get(key))}" for key in sorted(value.mapping()))
    return f"map[{' '.join(pairs)}]"


def _cpu_checksum(state: Field) -> int:
    """32-bit FNV-1a of the state as Go's debug printer writes it."""
    text = (
        f"(*state.CPUManagerCheckpoint){{PolicyName:(string){_as_go(state.get('policyName'))} "
        f"DefaultCPUSet:(string){_as_go(state.get('defaultCpuSet'))} "
        f"Entries:(map[string]map[string]string){_as_go(state.get('entries')) or 'map[]'} "
        "Checksum:(checksum.Checksum)0}"
    )
    checksum = 2166136261
    for byte in text.encode(errors="replace"):
        checksum = (checksum ^ byte) * 16777619 % 2**32
    return checksum


def parse_memory_checkpoint(document: object) -> MemoryCheckpoint:
    state = _payload(Field.of(document, "memory_manager_state"))
    return MemoryCheckpoint(
        policy=state.get("policyName").required("give the kubelet's memory_manager_state file").text(),
        nodes={
            node._replace(value=key).integer(highest=MAX_ID): _memory_node(node)
            for key, node in state.get("machineState").entries()
        },
        entries={
            uid: {name: _blocks(blocks) for name, blocks in containers.entries()}
            for uid, containers in state.get("entries").entries()
        },
    )


def parse_device_checkpoint(document: object) -> DeviceCheckpoint:
    data = Field.of(document, "kubelet_internal_checkpoint").get("Data").required("give the device manager's file")
    entries: defaultdict[str, dict[str, tuple[PluginDevice, ...]]] = defaultdict(dict)
    for entry in data.get("PodDeviceEntries").items():
        containers, name = entries[entry.get("PodUID").text()], entry.get("ContainerName").text()
        devices = [*containers.get(name, ()), *_devices(entry)]
        containers[name] = tuple(sorted(devices, key=lambda device: (device.resource, device.id)))
    return DeviceCheckpoint(dict(entries))


def _read(root: Root, path: str, parse: Callable[[object], _Checkpoint]) -> _Checkpoint | None:
    text = root.read(path)
    return None if text is None else cast(_Checkpoint, _parsed(text, posixpath.join(root.name, path), parse))


@functools.lru_cache(maxsize=6)  # they are polled, and seldom change
def _parsed(text: str, name: str, parse: Callable[[object], object]) -> object:
    try:
        document = json.loads(text)
    except (ValueError, RecursionError):
        raise InputError(f"{name}: is not JSON; drain the node, stop the kubelet and remove the file") from None
    return parse(Field(document, name))


def _memory_node(node: Field) -> MemoryNode:
    sizes = ("total", "systemReserved", "allocatable", "free")
    tables = {
        resource: MemoryTable(*(table.get(size).integer(highest=_MOST_BYTES) for size in sizes))
        for resource, table in node.get("memoryMap").entries()
    }
    return MemoryNode(tables, node.get("numberOfAssignments").integer(lowest=-(2**31)), _nodes(node.get("cells")))


def _blocks(blocks: Field) -> tuple[MemoryBlock, ...]:
    found = (
        MemoryBlock(
            each.get("type").text(), each.get("size").integer(highest=_MOST_BYTES), _nodes(each.get("numaAffinity"))
        )
        for each in blocks.items()
    )
    return tuple(sorted(found, key=lambda block: (block.resource, block.numa_nodes.bits)))


def _nodes(listed: Field) -> IdSet:
    return IdSet(each.integer(highest=MAX_ID) for each in listed.items())


def _devices(entry: Field) -> list[PluginDevice]:
    """The devices of one entry. The checkpoint files a device under each of its NUMA nodes, or under -1."""
    nodes: defaultdict[str, list[int]] = defaultdict(list)
    for key, ids in entry.get("DeviceIDs").entries():
        node = ids._replace(value=key).integer(lowest=-1, highest=MAX_ID)
        for device in ids.items():
            nodes[device.text()] += [node] if node >= 0 else []
    return [PluginDevice(entry.get("ResourceName").text(), device, IdSet(on)) for device, on in nodes.items()]
