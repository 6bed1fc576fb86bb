import dataclasses

import pytest

from numaward.host.nvml.facts import GpuFacts, with_gpus
from numaward.host.topology import read_machine
from numaward.model.machine import Device, DeviceKind, LocalitySource
from tests.support.machines import SMALL, machine_root

BUS_ID = "00000000:AE:00.0"
WITH_GPU_MEMORY = dataclasses.replace(SMALL, memory_only_nodes=2)


@pytest.mark.parametrize(
    ("facts", "node", "near_cpus"),
    [
        ({"memory_affinity": (1, 2, 3), "memory_node": 2}, 1, "4-7,12-15"),
        ({"memory_node": 2}, None, "None"),
        ({"memory_affinity": (0, 1), "cpu_affinity": tuple(range(16))}, None, "None"),
        ({"cpu_affinity": (0, 1, 2, 3, 8, 9, 10, 11)}, 0, "0-3,8-11"),
        ({"cpu_affinity": (0, 1)}, None, "0-1"),
    ],
)
def test_the_nearest_node_is_one_with_cpus_and_never_a_guess(facts, node, near_cpus):
    (gpu,) = with_gpus(read_machine(machine_root(WITH_GPU_MEMORY)), [GpuFacts(BUS_ID, **facts)]).devices
    assert (gpu.numa_node, str(gpu.near_cpus), gpu.memory_node) == (node, near_cpus, facts.get("memory_node"))


def test_sysfs_wins_a_disagreement():
    in_sysfs = Device("0000:ae:00.0", DeviceKind.GPU, 0, numa_source=LocalitySource.SYSFS)
    machine = dataclasses.replace(read_machine(machine_root()), devices=(in_sysfs,))
    merged = with_gpus(machine, [GpuFacts(BUS_ID, "GPU-a", memory_affinity=(1,))])
    assert merged.devices == (dataclasses.replace(in_sysfs, uuid="GPU-a"),)


def test_a_gpu_without_a_pci_address_is_left_out():
    assert with_gpus(read_machine(machine_root()), [GpuFacts("", "GPU-a")]).devices == ()
