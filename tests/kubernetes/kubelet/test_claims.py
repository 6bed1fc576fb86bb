"""Devices that pods hold through DRA claims, from the kubelet's answer to findings and metrics."""

from dataclasses import replace

import pytest

from numaward.diagnosis.diagnose import diagnose
from numaward.kubernetes.kubelet.podresources import read_pod_resources
from numaward.kubernetes.kubelet.proto import podresources_pb2 as wire
from numaward.model.kubelet import SOCKET, KubeletFacts
from numaward.model.machine import Device, DeviceKind
from numaward.model.settings import DEFAULT_POLICY
from numaward.model.thresholds import Thresholds
from numaward.state.explaining import explain_pod
from numaward.state.pins import placement_facts
from numaward.state.pools import PoolFigures
from numaward.state.published import build_state
from tests.support.allocating import live_root, machine, request
from tests.support.machines import machine_root
from tests.support.nodes import scrape
from tests.support.podresources import ReplayedKubelet
from tests.support.stories import Story, reason

GPUS = [Device(f"0000:{bus}:00.0", DeviceKind.GPU, node, 0x10DE) for bus, node in (("1b", 0), ("9d", 1), ("9e", 1))]
NIC = Device("0000:8a:00.1", DeviceKind.NIC, 1)
GPU_CLAIM = wire.ClaimedDevice(driver="gpu.nvidia.com", pool="worker", name="gpu-1")


def state_with(claimed, devices, namespace="shop"):
    """The state of a node on which `web` is pinned on NUMA node 0. The kubelet lists its claim twice."""
    container = wire.ListedContainer(name="app", cpus=[1, 9], claims=[wire.Claim(name="one", devices=[claimed])] * 2)
    listed = wire.ListReply(pods=[wire.ListedPod(name="web", namespace=namespace, containers=[container])])
    with live_root() as root, ReplayedKubelet(root.path / SOCKET, "static-empty") as kubelet:
        kubelet.replies["List"] = listed.SerializeToString()
        facts = KubeletFacts(True, resources=read_pod_resources(root.path / SOCKET))
    return build_state(machine(*devices), DEFAULT_POLICY, facts, None, ())


@pytest.mark.parametrize(
    ("claimed", "devices", "name", "node"),
    [
        (GPU_CLAIM, GPUS[1:], "gpu-1", "1"),
        (GPU_CLAIM, GPUS, "gpu-1", ""),
        (wire.ClaimedDevice(driver="dra.net", name="pci-0000-8a-00-1"), [*GPUS, NIC], "pci-0000-8a-00-1", "1"),
        (wire.ClaimedDevice(driver="fpga.example", name="gpu-1"), GPUS[1:], "gpu-1", ""),
        (wire.ClaimedDevice(cdi_names=[wire.CdiName(name="example.com/fpga=first")]), GPUS[1:], "first", ""),
    ],
)
def test_a_claimed_device_has_a_node_only_where_it_can_be_known(claimed, devices, name, node):
    pools = PoolFigures().of(state_with(claimed, devices), machine(*devices))
    (series,) = scrape(machine_root(), pools).select("container_claimed_device_info", pod="web", claim="one")
    assert (series.labels["device"], series.labels["numa_node"]) == (name, node)


def diagnosis_with(devices):
    story = Story()
    story.container(pinned="1,9")
    window = story.window()
    placement = placement_facts(state_with(GPU_CLAIM, devices), window.after.sample)
    return diagnose(replace(window, after=replace(window.after, placement=placement)), Thresholds())


def test_a_remote_claimed_device_is_not_blamed_on_the_topology_policy():
    (finding,) = diagnosis_with(GPUS[1:]).findings
    assert (finding.rule, "does not align claimed" in finding.advice.text) == ("remote-device", True)
    assert "gpu-1 is not known" in reason(diagnosis_with(GPUS).not_measurable, "remote-device")


def test_explain_names_what_a_running_pod_has_claimed():
    explanation = explain_pod(state_with(GPU_CLAIM, GPUS, "default"), request().pod, None)
    assert "holds gpu-1 of gpu.nvidia.com (NUMA node unknown)" in explanation.text
