"""A machine's topology as JSON."""

from collections.abc import Mapping

from numaward.model.machine import Device, DeviceKind, Machine
from numaward.report.values import kernel_list


def topology_json(machine: Machine) -> dict[str, object]:
    nodes = machine.numa_nodes.values()
    return {
        "online_cpus": str(machine.online_cpus),
        "offline_cpus": str(machine.offline_cpus),
        "isolated_cpus": str(machine.isolated_cpus),
        "sockets": [str(cpus) for cpus in machine.sockets],
        "cores": [str(cpus) for cpus in machine.cores],
        "l3": [str(cpus) for cpus in machine.l3_caches] or None,
        "numa_nodes": {
            str(node.id): {
                "cpus": str(node.cpus),
                "memory_bytes": node.memory_bytes,
                "distances": None if node.distances is None else _keyed_by_text(node.distances),
            }
            for node in nodes
        },
        "numa_node_kinds": {str(node.id): node.kind for node in nodes},
        "huge_pages": [
            {"numa_node": node.id, "page_bytes": size, "pages": pages}
            for node in nodes
            for size, pages in node.huge_pages.items()
        ],
        "devices": [_device_json(device) for device in machine.devices],
    }


def _device_json(device: Device) -> dict[str, object]:
    document: dict[str, object] = {
        "address": device.address,
        "kind": device.kind,
        "numa_node": device.numa_node,
        "numa_source": device.numa_source,
        "near_cpus": kernel_list(device.near_cpus),
    }
    if device.kind is DeviceKind.NIC:
        return document | {"interfaces": device.interfaces, "physical_function": device.physical_function}
    answered = device.uuid is not None
    return document | {
        "uuid": device.uuid,
        "model": device.model,
        "memory_node": device.memory_node,
        "nvlink_peers": device.nvlink_peers if answered else None,
        "nvswitch_links": device.nvswitch_links if answered else None,
        "mig_uuids": device.mig_uuids if answered else None,
    }


def _keyed_by_text(mapping: Mapping[int, int]) -> dict[str, int]:
    return {str(key): value for key, value in mapping.items()}
