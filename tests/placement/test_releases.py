from dataclasses import replace

import pytest

from kubeletref.machines import SHAPES
from numaward.kubernetes.kubelet.config import parse_kubelet_settings
from numaward.model.allocation import Owner
from numaward.model.pod import Resources
from numaward.placement.admission import admit, list_hints
from numaward.placement.explain.account import explain
from numaward.placement.policy import MAX_NUMA_NODES, PREFER_CLOSEST, CpuOption
from numaward.placement.releases import AGENT_RELEASE, RELEASES, release_of
from numaward.placement.startup import start_node
from numaward.placement.state import NodeState
from tests.support.placing import STATIC, container, gpus_on, machine, pod

POD_LEVEL = {"PodLevelResources": True}


def start(release, **config):
    return start_node(machine(), parse_kubelet_settings(STATIC | config), release=release)


@pytest.mark.parametrize("version", RELEASES)
def test_placement_implements_every_option_of_a_release(version):
    release = release_of(version)
    assert release.version == version
    assert set(release.cpu_options) <= set(CpuOption)
    assert set(release.topology_options) <= {PREFER_CLOSEST, MAX_NUMA_NODES}


@pytest.mark.parametrize(
    ("version", "modelled", "caveats"),
    [
        (None, "1.34", ["version_unknown"]),
        ("v1.30.2+k3s1", "1.30", []),
        ("v1.29.4", "1.30", ["version_not_modelled"]),
        ("0.99", "1.30", ["version_not_modelled"]),
        ("1.36", "1.36", ["version_not_recorded"]),
        ("1.100", "1.37", ["version_not_modelled", "version_not_recorded"]),
        ("2.0", "1.37", ["version_not_modelled", "version_not_recorded"]),
    ],
)
def test_every_decision_says_where_the_model_may_differ_from_the_version(version, modelled, caveats):
    node = start(release_of(version))
    assert node.setup.release.version == modelled
    for cpus in (2, 200):
        assert [gap.code for gap in admit(node, pod("p", container(cpus))).decision.unchecked] == caveats


def test_advice_names_only_what_the_release_has():
    wide = machine(SHAPES["gen-epyc-2s-16n"])
    settings = parse_kubelet_settings(STATIC | {"topologyManagerPolicy": "restricted"})
    assert MAX_NUMA_NODES in start_node(wide, settings, release=release_of("1.31")).way_out
    assert MAX_NUMA_NODES not in start_node(wide, settings, release=release_of("1.30")).way_out
    options = {"cpuManagerPolicyOptions": {"distribute-cpus-across-cores": "true"}}
    assert start(release_of("1.30"), **options).way_out.endswith("from 1.30 to 1.31 or later")
    assert start(release_of("1.31"), **options).way_out == "set featureGates.CPUManagerPolicyAlphaOptions: true"


@pytest.mark.parametrize(
    ("gates", "last_to_start"),
    [
        ({"MemoryManager": True}, "1.35"),
        ({"SidecarContainers": True}, "1.36"),
        ({"DisableCPUQuotaWithExclusiveCPUs": False}, "1.36"),
        ({"InPlacePodVerticalScaling": False}, "1.34"),
        ({"PodLevelResources": False}, "1.35"),
        ({"PodLevelResources": False, "InPlacePodLevelResourcesVerticalScaling": False}, "1.36"),
    ],
)
def test_gates_that_stop_a_newer_kubelet(gates, last_to_start):
    versions = list(RELEASES)
    assert isinstance(start(RELEASES[last_to_start], featureGates=gates), NodeState)
    assert start(RELEASES[versions[versions.index(last_to_start) + 1]], featureGates=gates).code == "bad_feature_gate"


@pytest.mark.parametrize(("version", "nodes"), [("1.35", "0-1"), ("1.36", "1")])
def test_from_1_36_a_devices_hints_keep_to_the_nodes_that_have_devices(version, nodes):
    settings = parse_kubelet_settings(STATIC | {"topologyManagerPolicy": "best-effort"})
    node = start_node(machine(), settings, gpus_on(1), release=release_of(version))
    (hints, *_) = list_hints(node, pod("p", container(2, gpus=1)), limit=9)
    assert str(hints.hints[-1].numa_nodes) == nodes


def with_budget(*containers, requests=4, limits=4):
    sides = (container(cpus, memory="2Gi").resources.limits for cpus in (requests, limits))
    return replace(pod("p", *containers), resources=Resources(*sides))


@pytest.mark.parametrize(
    ("version", "gates", "asked", "pinned", "faults", "caveats"),
    [
        ("1.31", {}, with_budget(container(2)), True, [], []),
        ("1.31", {}, with_budget(container(2), limits=6), True, [], ["pod_level_class"]),
        ("1.33", POD_LEVEL, with_budget(container(2, memory=None)), True, [], []),
        ("1.33", POD_LEVEL, with_budget(container(None)), False, ["fractional_cpu"], []),
        ("1.33", POD_LEVEL, with_budget(container(2), limits=6), False, ["pod_level_resources"], []),
        ("1.34", {}, with_budget(container(2)), False, ["pod_level_resources"], []),
        ("1.36", {}, replace(with_budget(container(2)), resources=Resources()), False, ["pod_level_resources"], []),
        ("1.37", {}, replace(with_budget(container(2)), resources=Resources()), True, [], []),
    ],
)
def test_pod_level_resources_are_explained_as_the_release_treats_them(version, gates, asked, pinned, faults, caveats):
    told = explain(start(replace(release_of(version), caveats=()), featureGates=gates), asked)
    assert (told.kubelet_modelled, bool(told.decision.containers[0].cpus)) == (version, pinned)
    assert [fault.code for fault in told.pin_faults] == faults
    assert [gap.code for gap in told.decision.unchecked] == caveats


def test_a_budget_that_the_managers_would_pin_is_not_passed_off_as_known():
    node = start(release_of("1.36"), featureGates={"PodLevelResourceManagers": True})
    assert admit(node, with_budget(container(2))).decision.unchecked[-1].code == "pod_level_managers"
    assert admit(node, pod("p", container(2))).decision.unchecked[-1].code == "version_not_recorded"


def test_a_kubelet_without_faults_is_still_the_one_to_restart():
    node = start(AGENT_RELEASE, topologyManagerPolicy="single-numa-node")
    assert node.setup.owner is Owner.KUBELET
    assert any("a restart of the kubelet" in fix.price for fix in explain(node, pod("p", container(10))).fixes)
