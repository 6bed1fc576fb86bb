"""NVML's answers as plain data, and how they combine with what sysfs says. Pure."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

from numaward.host.pci import NVIDIA, address_order, sysfs_address
from numaward.model.idset import MAX_ID, IdSet
from numaward.model.machine import Device, DeviceKind, LocalitySource, Machine, NumaNodeKind


@dataclass(frozen=True)
class GpuFacts:
    """One GPU as NVML describes it. `dataclasses.asdict` makes JSON of it."""

    bus_id: str
    uuid: str | None = None
    model: str | None = None
    cpu_affinity: tuple[int, ...] = ()
    memory_affinity: tuple[int, ...] = ()
    memory_node: int | None = None  # the node that the GPU itself is, never the nearest one
    nvlink_bus_ids: tuple[str, ...] = ()
    nvswitch_links: int = 0
    mig_uuids: tuple[str, ...] = ()

    @classmethod
    def from_json(cls, fields: Mapping[str, Any]) -> GpuFacts:
        """The facts in a JSON object. Raises TypeError or ValueError."""
        frozen: dict[str, Any] = {
            name: tuple(value) if isinstance(value, list) else value for name, value in fields.items()
        }
        facts = cls(**frozen)
        texts = (facts.bus_id, facts.uuid or "", facts.model or "", *facts.nvlink_bus_ids, *facts.mig_uuids)
        numbers = (*facts.cpu_affinity, *facts.memory_affinity, facts.nvswitch_links)
        numbers += () if facts.memory_node is None else (facts.memory_node,)
        if not all(isinstance(each, str) for each in texts) or not all(isinstance(each, int) for each in numbers):
            raise TypeError("a GPU's facts have the wrong types")
        if not all(0 <= cpu <= MAX_ID for cpu in facts.cpu_affinity):
            raise ValueError("a GPU is near a CPU that cannot exist")
        return facts

    @property
    def address(self) -> str | None:
        return sysfs_address(self.bus_id)


def with_gpus(machine: Machine, gpus: Iterable[GpuFacts]) -> Machine:
    """The machine with NVML's facts and GPUs added. Where both give a GPU's node or near CPUs, sysfs wins."""
    answers = {address: facts for facts in gpus if (address := facts.address)}
    devices = {address: Device(address, DeviceKind.GPU, None, NVIDIA) for address in answers}
    devices |= {device.address: device for device in machine.devices}
    gpu_addresses = {address for address, device in devices.items() if device.kind is DeviceKind.GPU}
    for address, facts in answers.items():
        peers = gpu_addresses.intersection(map(sysfs_address, facts.nvlink_bus_ids))
        devices[address] = replace(
            _located(devices[address], facts, machine),
            uuid=facts.uuid,
            model=facts.model,
            memory_node=facts.memory_node if facts.memory_node in machine.numa_nodes else None,
            nvlink_peers=tuple(sorted(peers, key=address_order)),
            nvswitch_links=facts.nvswitch_links,
            mig_uuids=facts.mig_uuids,
        )
    of_gpus = {device.memory_node for device in devices.values()}
    nodes = {
        key: replace(node, memory_kind=NumaNodeKind.GPU_MEMORY) if key in of_gpus else node
        for key, node in machine.numa_nodes.items()
    }
    ordered = tuple(devices[address] for address in sorted(devices, key=address_order))
    return replace(machine, numa_nodes=nodes, devices=ordered)


def _located(device: Device, facts: GpuFacts, machine: Machine) -> Device:
    if device.numa_node is not None:
        return device
    cpus = IdSet(facts.cpu_affinity) & machine.online_cpus
    nodes = [node for node in machine.numa_nodes.values() if node.cpus]  # the affinity also lists GPU memory nodes
    if facts.memory_affinity:
        nearest = [node for node in nodes if node.id in facts.memory_affinity]
    else:
        nearest = [node for node in nodes if node.cpus == cpus]  # part of a node may be just our own cpuset
    if len(nearest) == 1:
        (node,) = nearest
        return replace(device, numa_node=node.id, numa_source=LocalitySource.NVML, near_cpus=node.cpus)
    return replace(device, near_cpus=device.near_cpus or (cpus if cpus and cpus != machine.online_cpus else None))
