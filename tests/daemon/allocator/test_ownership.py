import shutil

import pytest

from numaward.daemon.allocator import kubelet_watch
from numaward.daemon.allocator.allocator import Allocator
from numaward.host.root import MemoryRoot
from numaward.model.allocation import Owner
from numaward.model.errors import FailedPrecondition, InputError
from numaward.model.kubelet import SOCKET
from tests.support.allocating import cpus_of, live_root, machine, request, running_allocator, until
from tests.support.machines import write_tree
from tests.support.podresources import ReplayedKubelet

CONFIG = "var/lib/kubelet/config.yaml"
NONE = "apiVersion: kubelet.config.k8s.io/v1beta1\nkind: KubeletConfiguration\n"
STATIC = NONE + "cpuManagerPolicy: static\nreservedSystemCPUs: '0,8'\ntopologyManagerPolicy: single-numa-node\n"
MEMORY = "memoryManagerPolicy: Static\nreservedMemory: [{numaNode: 0, limits: {memory: 100Mi}}]\n"
POD_CGROUP = {
    "sys/fs/cgroup/cgroup.controllers": "cpu\n",
    "sys/fs/cgroup/kubepods/pod0f1e2d3c-0000-4000-8000-000000000001/cpu.stat": "",
}


@pytest.fixture
def root():
    with live_root() as root:
        yield root


@pytest.fixture
def kubelet(root):
    with ReplayedKubelet(root.path / SOCKET, "static-gpu") as kubelet:
        yield kubelet


@pytest.fixture
def quick_polls(monkeypatch):
    monkeypatch.setattr(kubelet_watch, "POLL_SECONDS", 0.02)


def told(allocator, words):
    return until(allocator, lambda state: words in state.owner_reason)


@pytest.mark.parametrize(
    ("files", "override", "owner", "reason"),
    [
        ({}, None, Owner.AGENT, "no kubelet"),
        ({CONFIG: NONE}, None, Owner.AGENT, "none, by its configuration"),
        ({CONFIG: STATIC}, None, Owner.KUBELET, "static, by its configuration"),
        ({CONFIG: "{"}, None, Owner.KUBELET, "configuration is unusable"),
        ({"var/lib/kubelet/other": ""}, None, Owner.KUBELET, "unknown"),
        (POD_CGROUP, None, Owner.KUBELET, "unknown"),
        ({CONFIG: STATIC}, Owner.AGENT, Owner.AGENT, "--owner agent was given, although the kubelet's CPU policy is"),
        ({}, Owner.KUBELET, Owner.KUBELET, "--owner kubelet was given"),
    ],
)
def test_the_owner_by_files(tmp_path, files, override, owner, reason):
    with running_allocator(tmp_path, MemoryRoot(files), owner_override=override) as allocator:
        assert allocator.state.owner is owner
        assert reason in allocator.state.owner_reason


def test_a_configuration_that_is_named(tmp_path):
    with pytest.raises(InputError, match=r"kubelet\.yaml"):
        Allocator(MemoryRoot({}), machine(), tmp_path, kubelet_config=[tmp_path / "kubelet.yaml"])
    write_tree(tmp_path, {"kubelet.yaml": STATIC})
    with running_allocator(tmp_path, MemoryRoot({CONFIG: NONE}), kubelet_config=[tmp_path / "kubelet.yaml"]) as agent:
        assert (agent.state.owner, str(agent.state.settings.reserved_cpus)) == (Owner.KUBELET, "0,8")
        assert agent.state.shared_cpus is None
        assert "taken to be empty" in str(agent.allocate(request(dry_run=True)).unchecked[0])


def test_dry_runs_go_against_the_static_kubelets_live_state(tmp_path, root, kubelet):
    write_tree(root.path, {CONFIG: STATIC + MEMORY})
    with running_allocator(tmp_path, root) as allocator:
        assert str(told(allocator, "PodResources").shared_cpus) == "0,3,6-8,11-12,14-15"
        with pytest.raises(FailedPrecondition, match=r"only dry runs .* static"):
            allocator.allocate(request())
        fits = allocator.allocate(request("new", devices={"nvidia.com/gpu": 1}, dry_run=True))
        assert (str(cpus_of(fits)), fits.containers[0].devices[0].id, fits.allocation_id) == ("6,14", "gpu3", None)
        assert ["init containers" in str(fits.unchecked[0]), "--pods" in str(fits.unchecked[1])] == [True, True]
        assert allocator.allocate(request("new", 6, dry_run=True)).reason == "TopologyAffinityError"
        assert "already runs here" in str(allocator.allocate(request("train", dry_run=True)).unchecked[-1])


def test_a_dry_run_does_not_wait_for_the_next_poll(tmp_path, root, kubelet, monkeypatch):
    for name, seconds in {"POLL_SECONDS": 600, "FRESH_SECONDS": 0, "REFRESH_TIMEOUT_SECONDS": 30}.items():
        monkeypatch.setattr(kubelet_watch, name, seconds)
    write_tree(root.path, {CONFIG: STATIC.replace("0,8", "0") + MEMORY})
    with running_allocator(tmp_path, root, kubelet_version="1.34") as allocator:
        told(allocator, "PodResources")
        kubelet.recording = "static-empty"
        decision = allocator.allocate(request(cpus=6, dry_run=True))
        assert (str(cpus_of(decision)), decision.unchecked) == ("1-3,9-11", ())


@pytest.mark.parametrize(("files", "gap"), [({}, "topology policy"), ({CONFIG: NONE}, "edited since it started")])
def test_the_running_kubelet_outranks_its_configuration(tmp_path, root, kubelet, files, gap):
    write_tree(root.path, files)
    with running_allocator(tmp_path, root) as allocator:
        state = told(allocator, "PodResources")
        assert (state.owner, str(state.settings.reserved_cpus)) == (Owner.KUBELET, "0,8")
        assert gap in str(allocator.allocate(request("new", dry_run=True)).unchecked[0])


def test_rows_stay_while_the_kubelet_owns_the_cpus(tmp_path, root, kubelet, quick_polls, monkeypatch):
    kubelet.recording = "policies-none"
    with running_allocator(tmp_path, root) as allocator:
        told(allocator, "is none")
        held = allocator.allocate(request())
        kubelet.recording = "static-empty"
        state = told(allocator, "is static")
        assert (len(state.allocations), str(state.shared_cpus)) == (1, "0-15")

        kubelet.recording = "policies-none"  # as a static kubelet answers while it starts
        assert told(allocator, "may be restarting").owner is Owner.KUBELET
        monkeypatch.setattr(kubelet_watch, "RESTART_SECONDS", 0)
        assert told(allocator, "is none").shared_cpus == held.shared_cpus


def test_a_static_kubelet_that_stops_stays_the_owner_until_it_is_removed(tmp_path, root, quick_polls):
    write_tree(root.path, {CONFIG: NONE})
    with running_allocator(tmp_path, root) as allocator:
        with ReplayedKubelet(root.path / SOCKET, "static-gpu"):
            told(allocator, "is static")
        assert told(allocator, "may be restarting").shared_cpus is None
        shutil.rmtree(root.path / "var")
        assert told(allocator, "no kubelet").owner is Owner.AGENT


def test_calls_are_answered_while_the_kubelet_hangs(tmp_path, root, kubelet):
    write_tree(root.path, {CONFIG: NONE})
    kubelet.hung = True
    errors = []
    with running_allocator(tmp_path, root, on_error=errors.append) as allocator:
        assert allocator.allocate(request(dry_run=True)).unchecked
        assert "not yet told" in allocator.state.owner_reason
        assert told(allocator, "by its configuration").owner is Owner.AGENT
        assert allocator.allocate(request()).allocation_id
        assert (errors, allocator.advancing()) == (["podresources"], True)


def test_a_kubelet_that_begins_to_hang_is_admitted_to(tmp_path, root, kubelet, monkeypatch):
    monkeypatch.setattr(kubelet_watch, "FRESH_SECONDS", 0)
    with running_allocator(tmp_path, root) as allocator:
        told(allocator, "PodResources")
        kubelet.hung = True
        assert "slow to answer" in str(allocator.allocate(request("new", dry_run=True)).unchecked[-1])


def test_an_unchanged_kubelet_makes_no_new_revision(tmp_path, root, kubelet, quick_polls):
    with running_allocator(tmp_path, root) as allocator:
        state = told(allocator, "PodResources")
        while kubelet.calls < 8:
            assert allocator.wait_for_change(state.revision, 0.02) is state
        allocator.set_machine(machine())
        assert allocator.state is state
