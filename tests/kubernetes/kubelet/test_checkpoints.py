import pytest

from numaward.host.root import MemoryRoot
from numaward.kubernetes.kubelet import checkpoints
from numaward.model.decision import MemoryBlock, PluginDevice
from numaward.model.errors import InputError
from numaward.model.idset import IdSet
from numaward.model.settings import MemoryCheckpoint, MemoryTable
from tests.support.podresources import checkpoint_files

SERVE = "aa4fc82f-ffc2-5265-b69c-e497c83e1027"
READERS = {
    checkpoints.CPU_CHECKPOINT: checkpoints.read_cpu_checkpoint,
    checkpoints.MEMORY_CHECKPOINT: checkpoints.read_memory_checkpoint,
    checkpoints.DEVICE_CHECKPOINT: checkpoints.read_device_checkpoint,
}


def test_a_real_kubelets_checkpoints():
    root = MemoryRoot(checkpoint_files("static-gpu"))
    cpus, memory, devices = (read(root) for read in READERS.values())
    assert (str(cpus.shared_cpus), str(cpus.entries[SERVE]["fetch"])) == ("0,3,6-8,11,14-15", "4-5,12-13")
    assert memory.nodes[0].tables["memory"] == MemoryTable(16508780544, 104857600, 13182697472, 8887730176)
    assert memory.entries[SERVE]["proxy"] == (MemoryBlock("memory", 256 << 20, IdSet([1])),)
    assert devices.entries[SERVE] == {"app": (PluginDevice("nvidia.com/gpu", "gpu2", IdSet([1])),)}


def test_memory_groups_and_the_policy_none():
    nodes = checkpoints.read_memory_checkpoint(MemoryRoot(checkpoint_files("two-node-memory"))).nodes
    assert [(node.blocks, str(node.group)) for node in nodes.values()] == [(1, "0-1"), (1, "0-1"), (2, "2"), (0, "3")]
    assert checkpoints.read_memory_checkpoint(MemoryRoot(checkpoint_files("policies-none"))) == MemoryCheckpoint("None")


def test_devices_on_no_node_and_on_two():
    entry = {"PodUID": "u", "ContainerName": "c", "ResourceName": "a/b"}
    entry["DeviceIDs"] = {"-1": ["far"], "0": ["both"], "1": ["both"]}
    devices = checkpoints.parse_device_checkpoint({"Data": {"PodDeviceEntries": [entry]}}).entries["u"]["c"]
    assert [(device.id, str(device.numa_nodes)) for device in devices] == [("both", "0-1"), ("far", "")]


@pytest.mark.parametrize("path", READERS)
@pytest.mark.parametrize("text", ["", '{"policyName":"sta', "[]", "{}", "[" * 100_000], ids=len)
def test_a_missing_file_is_none_and_a_malformed_one_is_named(path, text):
    assert READERS[path](MemoryRoot({})) is None
    with pytest.raises(InputError, match=path):
        READERS[path](MemoryRoot({path: text}))
