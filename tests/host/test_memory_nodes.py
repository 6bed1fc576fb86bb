import pytest

from numaward.host.nvml.facts import GpuFacts, with_gpus
from numaward.host.root import MemoryRoot
from numaward.host.topology import NODE_FOLDER, read_machine
from numaward.snapshot.capture import archive_of, capture
from tests.support.commands import run, run_json
from tests.support.machines import machine_tree

TIERS = "sys/devices/virtual/memory_tiering"
CXL = "devices/platform/ACPI0017:00/root0/decoder0.0/region0/dax_region0/dax0.0"
PMEM = "devices/LNXSYSTM:00/ACPI0012:00/ndbus0/region0/dax0.1/dax0.0"


def root_with(files, dax=None):
    tree, links = machine_tree()
    tree |= {f"{NODE_FOLDER}/node2/cpulist": "\n", f"{NODE_FOLDER}/node2/meminfo": "Node 2 MemTotal: 1024 kB\n"}
    if dax:
        tree[f"sys/{dax}/target_node"], links["sys/bus/dax/devices/dax0.0"] = "2\n", f"../../../{dax}"
    return MemoryRoot(tree | files, links)


@pytest.mark.parametrize(
    ("files", "dax", "kind", "words"),
    [
        ({}, None, "memory_only", "memory only"),
        ({f"{TIERS}/memory_tier4/nodelist": "0-2"}, None, "memory_only", "memory only"),
        (
            {f"{TIERS}/memory_tier4/nodelist": "0-1", f"{TIERS}/memory_tier22/nodelist": "2"},
            None,
            "memory_tier",
            "slower",
        ),
        ({}, CXL, "cxl", "CXL memory"),
        ({}, PMEM, "persistent_memory", "persistent memory"),
        ({"proc/driver/nvidia/gpus/0009:01:00.0/numa_status": "Node: 2\n"}, None, "gpu_memory", "GPU memory"),
        ({f"{NODE_FOLDER}/node2/meminfo": "Node 2 MemTotal: 0 kB\n"}, None, "empty", "no memory"),
    ],
)
def test_a_node_without_cpus_is_named_even_in_a_snapshot(tmp_path, files, dax, kind, words):
    (saved := tmp_path / "node.tar.xz").write_bytes(archive_of(capture(root_with(files, dax), 0)))
    assert run_json("topology", "--root", saved)["numa_node_kinds"] == {"0": "cpus", "1": "cpus", "2": kind}
    assert words in run("topology", "--root", saved).stdout


def test_nvml_names_a_gpus_memory():
    machine = with_gpus(read_machine(root_with({})), [GpuFacts("0009:01:00.0", memory_node=2)])
    assert machine.numa_nodes[2].kind == "gpu_memory"


@pytest.mark.parametrize(("vendor", "kinds"), [("0x1002", ["gpu"]), ("0x1da3", [])])
def test_of_the_processing_accelerators_only_amds_are_gpus(vendor, kinds):
    folder = "sys/bus/pci/devices/0000:c5:00.0"
    machine = read_machine(root_with({f"{folder}/class": "0x120000", f"{folder}/vendor": vendor}))
    assert [each.kind for each in machine.devices if each.address == "0000:c5:00.0"] == kinds
