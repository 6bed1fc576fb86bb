import pytest

from numaward.host.pci import PCI_FOLDER, sysfs_address
from numaward.host.root import MemoryRoot
from numaward.host.topology import read_machine
from tests.support.machines import machine_tree
from tests.support.nvml import pci_device

ADDRESS = "0000:3b:00.0"


def devices(more_files, more_links=None):
    files, links = machine_tree()
    return read_machine(MemoryRoot(files | more_files, links | (more_links or {}))).devices


@pytest.mark.parametrize(
    ("bus_id", "address"),
    [("00000000:AE:00.0", "0000:ae:00.0"), ("00010000:0B:1F.7", "10000:0b:1f.7"), ("N/A", None)],
)
def test_addresses(bus_id, address):
    assert sysfs_address(bus_id) == address


@pytest.mark.parametrize(
    ("class_code", "vendor", "kinds"),
    [
        ("0x030200", "0x10de", ["gpu"]),
        ("0x038000", "0x1002", ["gpu"]),
        ("0x020700", "0x15b3", ["nic"]),
        ("0x0c0600", "0x15b3", ["nic"]),
        ("0x030000", "0x1a03", []),  # a management controller's display
        ("0x068000", "0x10de", []),  # an NVSwitch
        ("garbage", "0x10de", []),
    ],
)
def test_kinds(class_code, vendor, kinds):
    assert [device.kind for device in devices(pci_device(ADDRESS, 0, class_code, vendor))] == kinds


def test_node_minus_one_is_unknown_and_so_are_its_cpus():
    (gpu,) = devices(pci_device(ADDRESS, -1) | {f"{PCI_FOLDER}/{ADDRESS}/local_cpulist": "0-15\n"})
    assert (gpu.numa_node, gpu.numa_source, gpu.near_cpus) == (None, None, None)


def test_interface_names_and_virtual_functions():
    files = pci_device(ADDRESS, 1, "0x020000") | pci_device("0000:3b:02.0", 1, "0x020000")
    for name in (f"{ADDRESS}/net/ens1", f"{ADDRESS}/infiniband/mlx5_0", "0000:3b:02.0/virtio3/net/eth0"):
        files[f"{PCI_FOLDER}/{name}/uevent"] = ""
    parent, function = devices(files, {f"{PCI_FOLDER}/0000:3b:02.0/physfn": f"../{ADDRESS}"})
    assert (parent.interfaces, parent.physical_function) == (("ens1", "mlx5_0"), None)
    assert (function.interfaces, function.physical_function) == (("eth0",), ADDRESS)
    assert str(parent.near_cpus) == "4-7,12-15"
