"""The real pynvml binding, in its real child process, against a stand-in library."""

import ctypes.util
import dataclasses
import json
import os
import subprocess

import psutil
import pytest

from numaward.host.nvml.client import GpuReport, Nvml
from numaward.host.nvml.facts import GpuFacts, with_gpus
from numaward.host.root import MemoryRoot
from numaward.host.topology import read_machine
from tests.support import nvml
from tests.support.machines import machine_tree

driver = nvml.driver

SHORT_DEADLINE = 3
NODE_1_CPUS = (4, 5, 6, 7, 12, 13, 14, 15)


def uuids(report):
    return [gpu.uuid for gpu in report.gpus]


def devices_with_nvml(sysfs_files):
    files, links = machine_tree()
    machine = with_gpus(read_machine(MemoryRoot(files | sysfs_files, links)), Nvml().ask().gpus)
    return {device.address: device for device in machine.devices}


def test_several_gpus(driver):
    report = Nvml().ask()
    assert report.problems == ()
    first, second, third = report.gpus
    assert first == GpuFacts(
        "00000000:AE:00.0", "GPU-zero", "Stand-in GPU", NODE_1_CPUS, (1,), nvlink_bus_ids=("00000000:3B:00.0",)
    )
    assert second.mig_uuids == ("MIG-first", "MIG-third")
    assert (third.nvlink_bus_ids, third.nvswitch_links, third.memory_node) == ((), 2, 2)
    assert third.cpu_affinity == (*NODE_1_CPUS, 127)
    assert GpuFacts.from_json(json.loads(json.dumps(dataclasses.asdict(second)))) == second
    assert driver.callers() != [os.getpid()]


def test_no_library_is_quiet(capfd):
    if ctypes.util.find_library("nvidia-ml"):
        pytest.skip("this machine has an NVIDIA driver")
    assert Nvml().ask() == GpuReport()
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize(
    ("fault", "found", "problem"),
    [
        ("no-driver", [], None),
        ("forbidden", ["GPU-zero", "GPU-two"], None),
        ("chatter", ["GPU-zero", "GPU-one", "GPU-two"], None),
        ("garbled-name", ["GPU-zero", "GPU-one", "GPU-two"], None),
        ("mismatch", [], "version mismatch"),
        ("lost", ["GPU-zero", "GPU-two"], "GPU 1: GPU is lost"),
        ("lost-midway", ["GPU-zero", "GPU-two"], "GPU 1: GPU is lost"),
        ("crash", ["GPU-zero"], "ended with status 70"),
    ],
)
def test_a_fault_costs_only_what_it_touches(driver, fault, found, problem):
    driver.fail_with(fault)
    report = Nvml().ask()
    assert uuids(report) == found
    assert [problem in text for text in report.problems] == ([True] if problem else [])


@pytest.mark.slow
def test_a_hang_ends_at_the_deadline_and_keeps_the_earlier_gpus(driver):
    driver.fail_with("hang-at-gpu-1")
    report = Nvml(SHORT_DEADLINE).ask()
    assert (uuids(report), report.problems) == (["GPU-zero"], ("the driver did not answer in 3 s",))
    assert not psutil.pid_exists(*driver.callers())


@pytest.mark.slow
def test_no_second_child_while_one_cannot_be_killed(driver, monkeypatch):
    driver.fail_with("hang-at-init")
    asker = Nvml(SHORT_DEADLINE)
    with monkeypatch.context() as patch:
        patch.setattr(subprocess.Popen, "kill", lambda child: None)  # as in uninterruptible sleep
        asker.ask()
        (stuck,) = driver.callers()
        assert asker.ask().problems == (f"the driver still holds process {stuck}, which asked it last",)
        assert driver.callers() == [stuck]
    asker.cancel()
    driver.fail_with("")
    assert len(asker.ask().gpus) == 3


def test_sysfs_gives_the_node_where_it_can(driver):
    gpu = devices_with_nvml(nvml.pci_device("0000:ae:00.0", 1))["0000:ae:00.0"]
    assert (gpu.uuid, gpu.numa_node, gpu.numa_source) == ("GPU-zero", 1, "sysfs")


def test_nvml_gives_the_node_where_firmware_gave_none(driver):
    gpu = devices_with_nvml(nvml.pci_device("0000:ae:00.0", -1))["0000:ae:00.0"]
    assert (gpu.numa_node, gpu.numa_source, str(gpu.near_cpus)) == (1, "nvml", "4-7,12-15")


def test_without_sysfs_or_affinity_only_the_node_is_unknown(driver):
    driver.fail_with("no-affinity")
    gpu = devices_with_nvml({})["0000:ae:00.0"]
    assert (gpu.numa_node, gpu.numa_source, gpu.near_cpus) == (None, None, None)
    assert (gpu.uuid, gpu.nvlink_peers) == ("GPU-zero", ("0000:3b:00.0",))


@pytest.mark.parametrize("fault", ["no-link-types", "unknown-link-types"])
def test_a_switch_is_no_peer_even_where_the_driver_cannot_tell(driver, fault):
    driver.fail_with(fault)
    assert {address: gpu.nvlink_peers for address, gpu in devices_with_nvml({}).items()} == {
        "0000:3b:00.0": ("0000:ae:00.0",),
        "0000:ae:00.0": ("0000:3b:00.0",),
        "10000:06:00.0": (),
    }
