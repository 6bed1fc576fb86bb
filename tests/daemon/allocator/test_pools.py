"""What the allocator explains and exports, for both owners."""

import json
from dataclasses import replace

from numaward.host.root import MemoryRoot
from numaward.model.kubelet import SOCKET
from numaward.model.machine import Device, DeviceKind
from numaward.model.pod import NVIDIA_GPU
from numaward.model.settings import DEFAULT_POLICY
from numaward.state.pools import PoolFigures
from tests.support.allocating import live_root, machine, request, running_allocator, until
from tests.support.machines import machine_root, write_tree
from tests.support.nodes import scrape
from tests.support.placing import STATIC, STATIC_MEMORY
from tests.support.podresources import ReplayedKubelet, checkpoint_files

CONFIG = "var/lib/kubelet/config.yaml"
SETTINGS = STATIC | STATIC_MEMORY | {"reservedSystemCPUs": "0,8", "topologyManagerPolicy": "single-numa-node"}
GPUS = [Device(f"0000:8{n}:00.0", DeviceKind.GPU, node, vendor_id=0x10DE) for n, node in enumerate((0, 1, 1))]


def exported(allocator):
    return scrape(machine_root(), PoolFigures().of(allocator.state, machine()))


def test_the_kubelets_figures_outlast_its_restart(tmp_path, monkeypatch):
    monkeypatch.setattr("numaward.daemon.allocator.kubelet_watch.POLL_SECONDS", 0.02)
    with live_root() as root:
        write_tree(root.path, {CONFIG: json.dumps(SETTINGS)} | checkpoint_files("static-gpu"))
        with running_allocator(tmp_path, root, kubelet_version="1.35") as allocator:
            for _ in range(2):
                until(allocator, lambda state: not state.node.setup.devices)
                assert exported(allocator).by("numa_node", "numa_free_exclusive_cpus") == {"0": 2, "1": 4}
                assert not exported(allocator).select("numa_free_devices")
                with ReplayedKubelet(root.path / SOCKET, "static-gpu") as kubelet:
                    kubelet.rate_limited_calls = 5
                    until(allocator, lambda state: state.node.setup.devices)
                    found = exported(allocator)
            assert "1.35" in allocator.state.warnings[0]
    assert found.by("container", "container_exclusive_cpus", pod="serve", numa_node="1") == {"app": 2, "proxy": 1}
    assert found.by("numa_node", "numa_devices", resource=NVIDIA_GPU) == {"0": 2, "1": 2}
    assert found.by("numa_node", "numa_free_devices", resource=NVIDIA_GPU) == {"0": 0, "1": 1}
    assert found.by("pod", "container_devices", resource=NVIDIA_GPU) == {"train": 2, "serve": 1}
    assert found.by("pod", "container_devices_aligned", resource=NVIDIA_GPU) == {"train": 1, "serve": 1}
    assert found.value("largest_aligned_pod_cpus") == 4
    assert found.by("resource", "largest_aligned_pod_devices") == {NVIDIA_GPU: 1, "example.com/nic": 1}


def test_the_agents_figures(tmp_path):
    with running_allocator(tmp_path, on=machine(*GPUS)) as allocator:
        assert exported(allocator).value("largest_aligned_pod_devices") == 2
        allocator.allocate(request("near", 3, devices={NVIDIA_GPU: 2}))
        allocator.allocate(request("floating", "500m", devices={NVIDIA_GPU: 1}))
        found = exported(allocator)
        assert found.by("pod", "container_exclusive_cpus") == {"near": 3}
        assert found.by("pod", "container_devices_aligned") == {"near": 1, "floating": 0}
        assert (found.value("largest_aligned_pod_cpus"), found.value("largest_aligned_pod_devices")) == (7, 0)

        figures = PoolFigures()
        first = figures.of(allocator.state, same := machine())
        assert figures.of(allocator.state, same) is first
        allocator.allocate(request("more", 6))
        assert figures.of(allocator.state, same).largest_pod_cpus == 5


def test_the_largest_pod_is_one_that_the_policy_admits(tmp_path):
    policy = replace(DEFAULT_POLICY, cpu_options={"full-pcpus-only": "true"})
    with running_allocator(tmp_path, policy=policy) as allocator:
        allocator.allocate(request("whole-node", 8))
        assert exported(allocator).value("largest_aligned_pod_cpus") == 6


def test_explanations_name_holders_as_users_know_them(tmp_path):
    with running_allocator(tmp_path) as allocator:
        allocator.allocate(request("db", 6, uid="u1"))
        unnamed = allocator.allocate(request(cpus=6, names_pod=False)).allocation_id
        explanation = allocator.explain(request("new", 3).pod, None)
        assert explanation.decision == allocator.allocate(request("new", 3, dry_run=True))
        holders = {(str(each.pod), each.pod.uid) for share in explanation.supplies[0].shares for each in share.holders}
        assert holders == {("default/db", "u1"), (f"allocation {unnamed}", "")}


def test_beside_a_none_kubelet_the_explanation_is_the_kubelets(tmp_path):
    with running_allocator(tmp_path, MemoryRoot({CONFIG: "kind: KubeletConfiguration"})) as allocator:
        assert allocator.allocate(request(dry_run=True)).containers[0].cpus
        assert [fault.code for fault in allocator.explain(request().pod, None).pin_faults] == ["policy_none"]


def test_a_dry_run_counts_the_requests_that_it_is_given(tmp_path):
    with running_allocator(tmp_path, MemoryRoot({CONFIG: json.dumps(STATIC)})) as allocator:
        given = (request("busy", "14500m").pod,)
        assert allocator.allocate(request(dry_run=True, running=given)).reason == "OutOfcpu"
        assert allocator.allocate(request("busy", dry_run=True, running=given)).admitted
