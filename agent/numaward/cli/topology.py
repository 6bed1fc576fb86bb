"""`numaward topology`: the machine, as a drawing or as JSON."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path

from numaward.cli.json_values import kernel_list
from numaward.cli.options import Format, OutputOption, RootOption
from numaward.cli.output import note, show, show_json
from numaward.model.machine import Device, DeviceKind, Machine


def topology(root: RootOption = Path("/"), output: OutputOption = Format.TEXT) -> None:
    """Draw the sockets, NUMA nodes, caches, cores, GPUs and NICs."""
    machine = _read(root)
    if output is Format.JSON:
        show_json(topology_document(machine))
    else:
        from numaward.cli.topology_drawing import draw

        show(draw(machine))


def _read(path: Path) -> Machine:
    from numaward.host.example import EXAMPLE_NAME, open_root_or_example
    from numaward.host.nvml import COMMAND_DEADLINE_SECONDS, Nvml
    from numaward.host.nvml_facts import with_gpus
    from numaward.host.snapshot import stored_gpus
    from numaward.host.topology import read_machine

    root = open_root_or_example(path)
    if root.name == EXAMPLE_NAME:
        note(f"this machine has no /sys, so this is {EXAMPLE_NAME}")
    machine = read_machine(root)
    report = Nvml(COMMAND_DEADLINE_SECONDS).ask() if root.live else stored_gpus(root)
    for problem in report.problems:
        note(f"NVML: {problem}; some GPU details may be missing")
    return with_gpus(machine, report.gpus)


def topology_document(machine: Machine) -> dict[str, object]:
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
        "huge_pages": [
            {"numa_node": node.id, "page_bytes": size, "pages": pages}
            for node in nodes
            for size, pages in node.huge_pages.items()
        ],
        "devices": [_device_document(device) for device in machine.devices],
    }


def _device_document(device: Device) -> dict[str, object]:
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
