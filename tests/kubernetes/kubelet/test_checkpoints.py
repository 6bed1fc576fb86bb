import json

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


def test_the_data_of_a_1_37_checkpoint_outranks_the_keys_beside_it():
    legacy = {"policyName": "static", "defaultCpuSet": "0,5-7", "entries": {"uid": {"app": "1-2"}}}
    data = legacy | {"podEntries": {"uid": {"cpuSet": "1-4"}}}
    for file in (data | {"checksum": 7}, legacy | {"checksum": 7, "data": json.dumps(data), "dataChecksum": 7}):
        found = checkpoints.parse_cpu_checkpoint(file)
        assert (str(found.pinned_cpus), str(found.entries["uid"]["app"]), found.checksum_holds) == ("1-4", "1-2", True)
    assert not checkpoints.parse_cpu_checkpoint(legacy | {"checksum": 7}).checksum_holds
    memory = {"policyName": "None", "data": json.dumps({"policyName": "Static"})}
    assert checkpoints.parse_memory_checkpoint(memory).policy == "Static"


@pytest.mark.parametrize("data", ["{", "[]", 7, {"policyName": "static"}])
def test_damaged_data_is_named(data):
    with pytest.raises(InputError, match="data"):
        checkpoints.parse_cpu_checkpoint({"policyName": "static", "data": data})
