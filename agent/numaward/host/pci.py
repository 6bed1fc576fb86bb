"""Finds the GPUs and NICs among the PCI devices, and where each is attached.

https://docs.kernel.org/PCI/sysfs-pci.html
"""

import posixpath
import re
from collections.abc import Mapping

from numaward.host.parse import read_number, read_set
from numaward.host.root import Root
from numaward.model.idset import EMPTY, IdSet
from numaward.model.machine import Device, DeviceKind, LocalitySource, NumaNode

PCI_FOLDER = "sys/bus/pci/devices"  # not sys/devices/pci*: Hyper-V hangs its devices elsewhere

NVIDIA, AMD, INTEL = 0x10DE, 0x1002, 0x8086

_NETWORK_CLASS, _DISPLAY_CLASS, _ACCELERATOR_CLASS = 0x02, 0x03, 0x12
_INFINIBAND_SUBCLASS = 0x0C06

_ADDRESS = re.compile(r"([0-9a-f]{4,8}):([0-9a-f]{2}:[0-9a-f]{2}\.[0-7])")


def sysfs_address(bus_id: str) -> str | None:
    """Spell a PCI address as sysfs does: `00000000:AE:00.0` is `0000:ae:00.0`. A domain may need over four digits."""
    match = _ADDRESS.fullmatch(bus_id.lower())
    return f"{int(match[1], 16):04x}:{match[2]}" if match else None


def address_order(address: str) -> tuple[int, str]:
    return len(address), address


def read_devices(root: Root, online: IdSet, nodes: Mapping[int, NumaNode]) -> tuple[Device, ...]:
    addresses = sorted(filter(_ADDRESS.fullmatch, root.names(PCI_FOLDER)), key=address_order)
    return tuple(filter(None, (_read_device(root, address, online, nodes) for address in addresses)))


def _read_device(root: Root, address: str, online: IdSet, nodes: Mapping[int, NumaNode]) -> Device | None:
    folder = f"{PCI_FOLDER}/{address}"
    vendor = read_number(root, f"{folder}/vendor", 16)
    kind = _kind(read_number(root, f"{folder}/class", 16) or 0, vendor)
    if kind is None:
        return None
    node = read_number(root, f"{folder}/numa_node")
    if node is not None and node < 0:
        node = None
    local = (read_set(root, f"{folder}/local_cpulist", f"{folder}/local_cpus") or EMPTY) & online
    if node is None and local == online:
        local = EMPTY  # without a node the kernel lists every CPU, which says nothing
    elif node is not None and node in nodes and not local:
        local = nodes[node].cpus
    parent = root.link_target(f"{folder}/physfn")
    return Device(
        address=address,
        kind=kind,
        numa_node=node,
        vendor_id=vendor,
        numa_source=None if node is None else LocalitySource.SYSFS,
        near_cpus=local or None,
        interfaces=_interfaces(root, folder) if kind is DeviceKind.NIC else (),
        physical_function=sysfs_address(posixpath.basename(parent)) if parent else None,
    )


def _kind(class_code: int, vendor: int | None) -> DeviceKind | None:
    base_class, subclass = class_code >> 16, class_code >> 8
    if base_class == _NETWORK_CLASS or subclass == _INFINIBAND_SUBCLASS:
        return DeviceKind.NIC
    # Other vendors' displays belong to a management controller or a hypervisor. A capture may not name the vendor.
    if base_class == _DISPLAY_CLASS and vendor in (NVIDIA, AMD, INTEL, None):
        return DeviceKind.GPU
    if base_class == _ACCELERATOR_CLASS and vendor == AMD:  # Instinct, from the MI300 on
        return DeviceKind.GPU
    return None


def _interfaces(root: Root, folder: str) -> tuple[str, ...]:
    virtio = [f"{name}/net" for name in root.names(folder) if name.startswith("virtio")]
    return tuple(name for place in ("net", *virtio, "infiniband") for name in sorted(root.names(f"{folder}/{place}")))
