"""The kubelet's state, from what a real one answered and wrote."""

import json
import subprocess
import sys
from contextlib import contextmanager
from dataclasses import replace

import pytest

from numaward.host.archive import open_root
from numaward.host.root import MemoryRoot
from numaward.kubernetes.kubelet import podresources
from numaward.model.gaps import UNKNOWN_REQUESTS
from numaward.model.idset import IdSet
from numaward.model.kubelet import CPU_CHECKPOINT, MEMORY_CHECKPOINT, SOCKET, KubeletFacts
from numaward.model.machine import Device, DeviceKind
from numaward.model.pod import NVIDIA_GPU, PodRef
from numaward.model.settings import DEFAULT_POLICY, CpuCheckpoint
from numaward.sampling.node import read_node
from numaward.state.given_pods import with_requests
from numaward.state.kubelet.node import kubelet_state
from numaward.state.pins import placement_facts
from tests.support.allocating import live_root, machine
from tests.support.machines import machine_root, write_tree
from tests.support.needs import REPOSITORY
from tests.support.nodes import CAPTURES, Node, container_id
from tests.support.placing import STATIC, STATIC_MEMORY, container, pod
from tests.support.podresources import ReplayedKubelet, checkpoint_files
from tests.support.stories import Story

CONFIG = "var/lib/kubelet/config.yaml"
SETTINGS = STATIC | STATIC_MEMORY | {"reservedSystemCPUs": "0,8", "topologyManagerPolicy": "single-numa-node"}
CONFIGURED = {CONFIG: json.dumps(SETTINGS)}
CHECKPOINTS = checkpoint_files("static-gpu")
# The recording's pods. The init container of `serve` had CPU 12, which no later container took over.
UIDS = {
    "train": "c14a6c7b-e8a4-5432-9b32-1364315424b8",
    "serve": "aa4fc82f-ffc2-5265-b69c-e497c83e1027",
    "web": "00000000-0000-4000-8000-000000000003",
}
POOL = "0,3,6-8,11,14-15"
FREE_MEMORY = {0: 8887730176, 1: 12348030976}


def running(names=UIDS, pool=POOL, init=True):
    """A node on which these pods have cgroups and log links."""
    node = Node()
    for name in names:
        folder = f"/kubepods/{'burstable/' if name == 'web' else ''}pod{UIDS[name]}"
        for each in ["app", "proxy"] if name == "serve" else ["app"]:
            node.write(node.cgroup(f"{folder}/{container_id(name + each)}"), "cpuset.cpus.effective", pool)
            node.link(container_id(name + each), each, name, "default", UIDS[name])
    if init and "serve" in names:
        node.link(container_id("fetch"), "fetch", "serve", "default", UIDS["serve"])
    return node


@contextmanager
def live(files, node=None):
    node = node or Node()
    with live_root() as root, ReplayedKubelet(root.path / SOCKET, "static-gpu"):
        write_tree(root.path, node.files | files, node.links)
        yield root


def read(files, node=None, **options):
    with live(files, node) as root:
        return read_node(root, **{"kubelet_version": "1.34"} | options)


def listing(reading, *names):
    """The state, had the socket listed only these pods."""
    resources = reading.kubelet.resources
    pods = tuple(each for each in resources.pods if each.ref.name in names)
    return kubelet_state(reading.machine, replace(reading.kubelet, resources=replace(resources, pods=pods))).node


def doubts(node):
    return " ".join(str(gap) for gap in node.unchecked if gap != UNKNOWN_REQUESTS)


@pytest.mark.parametrize("node", [None, running()], ids=["alone", "with-cgroups"])
def test_checkpoints_show_what_an_init_container_still_holds(node):
    reading = read(CONFIGURED | CHECKPOINTS, node)
    state = reading.usable_node()
    assert (str(state.shared_cpus), state.memory.free["memory"], doubts(state)) == (POOL, FREE_MEMORY, "")
    refused = reading.explain(pod("new", container(5)))
    assert (refused.decision.reason, refused.decision.unchecked) == ("TopologyAffinityError", ())
    assert "NUMA node 1 has 4 of 8 free (held by default/serve)" in refused.text


def test_entries_of_a_pod_that_has_gone_are_dropped():
    state = listing(read(CONFIGURED | CHECKPOINTS, running(["train", "web"])), "train", "web")
    assert (str(state.shared_cpus), doubts(state), len(state.free_devices(NVIDIA_GPU))) == ("0,3-8,11-15", "", 2)
    assert (state.memory.free["memory"][1], list(state.memory.groups)) == (state.memory.allocatable["memory"][1], [0])


@pytest.mark.parametrize("files", [CHECKPOINTS, {}], ids=["checkpoints", "none"])
def test_a_kubelet_that_has_just_started_and_lists_nothing_is_doubted(files):
    state = listing(read(CONFIGURED | files, running()))
    assert "has just started" in doubts(state)
    assert not files or str(state.shared_cpus) == POOL


@pytest.mark.parametrize("text", ['{"policyName":"static","defaultCpuSet":"0-15"}', "{"], ids=["old", "garbled"])
def test_a_checkpoint_that_cannot_be_right_is_not_used(text):
    state = read(CONFIGURED | CHECKPOINTS | {CPU_CHECKPOINT: text}).usable_node()
    assert str(state.shared_cpus) == "0,3,6-8,11-12,14-15"
    assert doubts(state).startswith("The CPUs that init containers may still hold")


def test_checkpoints_that_change_during_the_call_are_read_again(monkeypatch):
    ask = podresources.read_pod_resources
    with live(CONFIGURED | CHECKPOINTS | {CPU_CHECKPOINT: '{"policyName":"static","defaultCpuSet":"0-15"}'}) as root:
        monkeypatch.setattr(podresources, "read_pod_resources", lambda s: write_tree(root.path, CHECKPOINTS) and ask(s))
        assert str(read_node(root).usable_node().shared_cpus) == POOL


def test_without_checkpoints_a_shared_containers_cpuset_shows_hidden_cpus():
    state = read(CONFIGURED, running()).usable_node()
    assert (str(state.shared_cpus), state.memory.free["memory"]) == (POOL, FREE_MEMORY)
    assert "CPUs 12: " in doubts(state)
    assert "The memory and devices that init containers" in doubts(state)


def test_without_init_containers_nothing_is_hidden():
    listed = "0,3,6-8,11-12,14-15"
    assert doubts(read(CONFIGURED, running(pool=listed, init=False)).usable_node()) == ""
    lagging = read(CONFIGURED, running(init=False)).usable_node()
    assert (str(lagging.shared_cpus), "just freed" in doubts(lagging)) == (listed, True)


def test_the_socket_tells_the_reservations_that_the_configuration_would():
    told, inferred = read(CONFIGURED | CHECKPOINTS).usable_node(), read({}).usable_node()
    assert (inferred.setup.allocatable, inferred.setup.reserved_cpus) == (
        told.setup.allocatable,
        told.setup.reserved_cpus,
    )
    assert (inferred.memory.allocatable, inferred.memory.free) == (told.memory.allocatable, told.memory.free)
    assert "topology policy" in str(inferred.unchecked[0])


def test_a_checkpoint_tells_of_a_strict_reservation():
    strict = CHECKPOINTS[CPU_CHECKPOINT].replace(POOL, "3,6-7,11,14-15")
    assert str(read({CPU_CHECKPOINT: strict}).usable_node().shared_cpus) == "3,6-7,11,14-15"


@pytest.mark.parametrize(("version", "pool"), [("1.31", "0-15"), ("1.32", "1-15")])
def test_a_strict_reservation_is_inferred_only_as_the_version_can_have_it(version, pool):
    facts = KubeletFacts(True, version=version, cpu_checkpoint=CpuCheckpoint("static", IdSet.parse("1-15")))
    node = kubelet_state(machine(), facts).node
    assert (str(node.setup.pool_cpus), str(node.free_cpus)) == (pool, "1-15")


def test_the_checkpoint_gives_the_split_of_memory():
    moved = CHECKPOINTS[MEMORY_CHECKPOINT].replace(str(FREE_MEMORY[0]), "5")
    assert read(CONFIGURED | CHECKPOINTS | {MEMORY_CHECKPOINT: moved}).usable_node().memory.free["memory"][0] == 5


def test_a_plugins_choice_is_doubted_only_where_it_has_one():
    reading = read({CONFIG: json.dumps(SETTINGS | {"topologyManagerPolicy": "none"})} | CHECKPOINTS, running(["web"]))
    one = pod("new", container(1, gpus=1))
    assert reading.explain(one).decision.unchecked == (UNKNOWN_REQUESTS,)
    decision = (
        replace(
            reading,
            state=replace(reading.state, kubelet=replace(reading.state.kubelet, node=reading.usable_node().emptied())),
        )
        .explain(one)
        .decision
    )
    assert "their ids and NUMA nodes" in str(decision.unchecked[-1])


def test_requests_join_by_uid_or_name_and_the_pod_asked_about_is_not_counted():
    renamed = replace(pod("x", container(4)), ref=PodRef("default", "x", UIDS["train"]))
    others = [renamed, pod("serve", container(4)), pod("web", container("250m")), pod("idle", container("3500m"))]
    reading, given = read(CONFIGURED | CHECKPOINTS), [*others, pod("new", container(2))]
    fits = reading.explain(pod("new", container(2)), given).decision
    assert (fits.admitted, fits.unchecked) == (True, ())
    assert reading.explain(pod("another", container(2)), given).decision.reason == "OutOfcpu"
    assert "default/web, which --pods does not list" in doubts(with_requests(reading.usable_node(), others[:2]))


def test_another_version_is_said():
    assert doubts(read(CONFIGURED | CHECKPOINTS, kubelet_version="v1.34.9").usable_node()) == ""
    assert "v1.29.2" in doubts(read(CONFIGURED | CHECKPOINTS, kubelet_version="v1.29.2").usable_node())
    assert "taken to be 1.34" in doubts(read(CONFIGURED | CHECKPOINTS, kubelet_version=None).usable_node())


@pytest.mark.parametrize(
    ("version", "gates", "facts"),
    [
        (None, {}, (None, None)),
        ("1.32", {}, (False, False)),
        ("1.33", {}, (True, True)),
        ("1.33", {"DisableCPUQuotaWithExclusiveCPUs": False}, (True, False)),
    ],
)
def test_diagnosis_learns_whether_the_kubelet_lifts_quotas(version, gates, facts):
    reading = read({CONFIG: json.dumps(SETTINGS | {"featureGates": gates})}, kubelet_version=version)
    found = placement_facts(reading.state, Story().window().after.sample)
    assert (found.has_quota_gate, found.quota_gate_on) == facts


def test_without_the_socket_checkpoints_and_cgroups_serve():
    node = running(["serve", "web"])
    reading = read_node(MemoryRoot(node.files | CONFIGURED | CHECKPOINTS, node.links))
    assert (str(reading.usable_node().shared_cpus), sorted(map(str, reading.usable_node().pods))) == (
        "0-3,6-11,14-15",
        ["default/serve", "default/web"],
    )
    assert "taken to have gone" in doubts(reading.usable_node())
    gpus = [Device(f"0000:8{n}:00.0", DeviceKind.GPU, numa_node=1, vendor_id=0x10DE) for n in range(2)]
    assert len(kubelet_state(machine(*gpus), reading.kubelet).node.free_devices(NVIDIA_GPU)) == 1


def test_an_empty_node_is_told_from_one_whose_cgroups_are_hidden():
    node = Node()
    assert str(read_node(MemoryRoot(node.files | CONFIGURED | CHECKPOINTS)).usable_node().shared_cpus) == POOL
    node.cgroup("/kubepods")
    assert str(read_node(MemoryRoot(node.files | CONFIGURED | CHECKPOINTS)).usable_node().shared_cpus) == "0-15"


@pytest.mark.parametrize(("name", "pinned"), [("v2-systemd", True), ("v1-cgroupfs", True), ("v2-cgroupfs", False)])
def test_captured_nodes(name, pinned):
    state = read_node(
        open_root(CAPTURES / f"{name}-t1.tar.xz"), policy=DEFAULT_POLICY, kubelet_version="1.34"
    ).usable_node()
    held = {str(ref): str(each.cpus) for ref, each in state.pods.items() if each.cpus}
    assert held == ({"payments/ledger-0": "2-3", "search/index-cache": "1"} if pinned else {})
    assert (state.setup.policy.static_cpus, state.unchecked) == (pinned, (UNKNOWN_REQUESTS,))


def test_a_bare_machine_is_judged_by_the_policy_and_lacks_gpus():
    reading = read_node(machine_root())
    assert (reading.state.settings, reading.usable_node().unchecked) == (DEFAULT_POLICY, ())
    assert reading.explain(pod("new", container(1, gpus=1))).decision.reason == f"OutOf{NVIDIA_GPU}"


def test_an_archive_is_read_without_grpc():
    program = (
        "import sys, pathlib, numaward.sampling.node as n, numaward.host.archive as a;"
        "n.read_node(a.open_root(pathlib.Path(sys.argv[1]))); sys.exit('grpc' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", program, CAPTURES / "v2-systemd-t1.tar.xz"], check=True, cwd=REPOSITORY)
