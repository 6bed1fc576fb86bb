from dataclasses import replace

import pytest

from numaward.kubernetes.kubelet.config import parse_kubelet_settings
from numaward.model.allocation import Owner
from numaward.placement.explain.account import explain
from numaward.placement.policy import MAX_NUMA_NODES, PREFER_CLOSEST, CpuOption
from numaward.placement.releases import AGENT_RELEASE, DEFAULT_RELEASE, RELEASES, V1_34, Stage, release_of
from numaward.placement.startup import start_node
from tests.support.placing import STATIC, container, machine, pod


def start(release, **config):
    return start_node(machine(), parse_kubelet_settings(STATIC | config), release=release)


@pytest.mark.parametrize("version", RELEASES)
def test_placement_implements_every_option_of_a_release(version):
    release = release_of(version)
    assert release.version == version
    assert set(release.cpu_options) <= set(CpuOption)
    assert set(release.topology_options) <= {PREFER_CLOSEST, MAX_NUMA_NODES}


@pytest.mark.parametrize("version", [None, "0.9"])
def test_an_unknown_version_gets_the_default_release(version):
    assert release_of(version) is DEFAULT_RELEASE


def test_the_release_decides_which_options_start():
    options = {"cpuManagerPolicyOptions": {"full-pcpus-only": "true"}}
    assert start(V1_34, **options).setup.policy.cpu_options == {CpuOption.FULL_CORES}
    alpha = replace(V1_34, cpu_options={"full-pcpus-only": Stage.ALPHA})
    assert start(alpha, **options).way_out == "set featureGates.CPUManagerPolicyAlphaOptions: true"
    without = replace(V1_34, version="0.9", cpu_options={"align-by-socket": Stage.ALPHA})
    assert start(without, **options).way_out == "kubelet 0.9 has align-by-socket"


def test_the_release_decides_the_gates():
    assert start(V1_34, featureGates={"MemoryManager": False}).code == "bad_feature_gate"
    older = replace(V1_34, gates={"MemoryManager": Stage.BETA, "PodLevelResources": Stage.ALPHA})
    assert not start(older, featureGates={"MemoryManager": False}).setup.policy.pod_level_resources


def test_a_kubelet_without_faults_is_still_the_one_to_restart():
    node = start(AGENT_RELEASE, topologyManagerPolicy="single-numa-node")
    assert node.setup.owner is Owner.KUBELET
    assert any("a restart of the kubelet" in fix.price for fix in explain(node, pod("p", container(10))).fixes)
