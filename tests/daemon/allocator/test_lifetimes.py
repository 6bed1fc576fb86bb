import shutil
import subprocess
import time
from dataclasses import replace
from pathlib import Path

import pytest

from numaward.daemon.allocator import allocator as allocator_module
from numaward.daemon.allocator import lifetimes
from numaward.daemon.allocator.lifetimes import BOOT_SECONDS, GRACE_SECONDS, LOOK_SECONDS, Lifetimes
from numaward.host.proc.processes import has_ended, identify
from numaward.host.root import DirectoryRoot, MemoryRoot
from numaward.model.allocation import Holder, HolderKind, Owner
from numaward.model.errors import AlreadyExists, FailedPrecondition, InvalidRequest
from numaward.state.allocation_rules import granted, keyed
from tests.support.allocating import live_root, request, running_allocator, until
from tests.support.machines import write_tree
from tests.support.needs import lacking

UID = "0f1e2d3c-0000-4000-8000-000000000001"
KERNEL = DirectoryRoot(Path("/"))


@pytest.fixture(autouse=True)
def quick_ticks(monkeypatch):
    monkeypatch.setattr(allocator_module, "TICK_SECONDS", 0.01)


@pytest.fixture
def root():
    with live_root() as root:
        write_tree(root.path, {"sys/fs/cgroup/cgroup.controllers": "cpu\n", "sys/fs/cgroup/kubepods/cpu.stat": ""})
        yield root


@pytest.fixture
def process():
    if not KERNEL.exists("proc/self/stat"):
        lacking("needs Linux")
    with subprocess.Popen(["sleep", "600"]) as process:
        yield process
        process.kill()


def start_pod(root, uid=UID, named=True):
    files = {f"sys/fs/cgroup/kubepods/pod{uid}/{'a' * 64}/cpu.stat": ""}
    links = {f"var/log/containers/web_default_app-{'a' * 64}.log": f"/var/log/pods/default_web_{uid}/app/0.log"}
    write_tree(root.path, files, links if named else {})


def stop_pod(root):
    shutil.rmtree(root.path / f"sys/fs/cgroup/kubepods/pod{UID}")


def allocation(seen=False, **options):
    asked = request(**options)
    return replace(granted(asked, keyed(asked, "id"), (), now=0), seen=seen)


def verdicts(lives, held, *moments):
    """What becomes of the allocation at each of these seconds from now."""
    start = int(time.monotonic())
    return [[change.why for change in lives.review([held], moment, start + moment)] for moment in moments]


def test_a_ttl_runs_out(root):
    assert verdicts(Lifetimes(root, root), allocation(ttl=10), 9, 10) == [[], ["its ttl ran out"]]


@pytest.mark.parametrize("uid", ["", UID])
def test_a_pod_that_starts_at_the_last_moment_keeps_its_cpus(root, uid):
    lives, held = Lifetimes(root, root), allocation(ttl=1, uid=uid)
    assert lives.review([held], 0, 0) == []
    start_pod(root)
    (change,) = lives.review([held], 1, 1)
    assert change.after == replace(held, seen=True, expires_at=None)


def test_another_pod_of_the_same_name_does_not_count(root):
    start_pod(root)
    assert verdicts(Lifetimes(root, root), allocation(ttl=1, uid="other"), 1) == [["its ttl ran out"]]


def test_a_pod_that_never_ran_is_waited_for(root):
    assert verdicts(Lifetimes(root, root), allocation(), 0, 10**6) == [[], []]


def test_a_pod_must_stay_away_for_the_whole_grace(root):
    lives, held = Lifetimes(root, root), allocation(seen=True)
    assert lives.review([held], 0, 0) == []
    start_pod(root)
    assert lives.review([held], 0, LOOK_SECONDS) == []
    stop_pod(root)
    assert lives.review([held], 0, 100) == lives.review([held], 0, 100 + GRACE_SECONDS - LOOK_SECONDS) == []
    assert [change.why for change in lives.review([held], 0, 100 + GRACE_SECONDS)] == ["its pod has gone"]


def test_after_a_reboot_pods_get_time_to_come_back(root):
    write_tree(root.path, {"proc/uptime": "20.5 30.1\n"})
    moments = (0, 2 * GRACE_SECONDS, BOOT_SECONDS)
    assert verdicts(Lifetimes(root, root), allocation(seen=True), *moments) == [[], [], ["its pod has gone"]]


def test_not_knowing_ends_nothing(root):
    blind = MemoryRoot({})
    assert verdicts(Lifetimes(blind, blind), allocation(seen=True), 0, 10**6) == [[], []]
    start_pod(root, named=False)
    assert verdicts(Lifetimes(root, root), allocation(seen=True), 0, 10**6) == [[], []]


def test_a_retry_renews_the_ttl_durably_and_a_dry_run_does_not(tmp_path):
    with running_allocator(tmp_path) as allocator:
        allocator.allocate(request(ttl=600))
        (first,) = allocator.state.allocations
        allocator.allocate(request(ttl=900, dry_run=True))
        assert allocator.state.allocations == (first,)
        allocator.allocate(request())
        (renewed,) = allocator.state.allocations
        assert first.created_at + 600 == first.expires_at < renewed.expires_at
    with running_allocator(tmp_path) as allocator:
        assert allocator.state.allocations == (renewed,)


def test_a_caller_that_dies_with_a_ttl_leaks_nothing(tmp_path):
    with running_allocator(tmp_path) as allocator:
        assert allocator.allocate(request(ttl=0.05)).allocation_id
        assert str(until(allocator, lambda state: not state.allocations).shared_cpus) == "0-15"
    with running_allocator(tmp_path) as allocator:
        assert allocator.state.allocations == ()


def test_a_pod_that_went_while_the_agent_was_down(tmp_path, root, monkeypatch):
    monkeypatch.setattr(lifetimes, "GRACE_SECONDS", 0)
    start_pod(root)
    with running_allocator(tmp_path, root, owner_override=Owner.AGENT) as allocator:
        allocator.allocate(request())
        until(allocator, lambda state: state.allocations[0].seen)
    stop_pod(root)
    with running_allocator(tmp_path, root, owner_override=Owner.AGENT) as allocator:
        until(allocator, lambda state: not state.allocations)


def test_a_process_holds_its_cpus_until_it_is_killed(tmp_path, process):
    holder = Holder(HolderKind.PROCESS, identify(KERNEL, process.pid))
    with running_allocator(tmp_path) as allocator:
        held = allocator.allocate(request(holder=holder, ttl=0.001))
    with running_allocator(tmp_path) as allocator:
        with pytest.raises(FailedPrecondition, match=f"process {process.pid} still uses"):
            allocator.release(held.allocation_id)
        with pytest.raises(AlreadyExists, match=f"process {process.pid} holds"):
            allocator.allocate(request(holder=Holder(HolderKind.NRI)))
        process.kill()  # and not reaped: a zombie holds nothing
        until(allocator, lambda state: not state.allocations)
        with pytest.raises(InvalidRequest, match="no such process"):
            allocator.allocate(request(holder=holder))


def test_a_reused_pid_or_another_boot_is_another_process(process):
    running = identify(KERNEL, process.pid)
    assert not has_ended(KERNEL, running)
    assert has_ended(KERNEL, replace(running, start_time=running.start_time - 1))
    assert has_ended(KERNEL, replace(running, boot_id="earlier"))
    assert not has_ended(MemoryRoot({}), running)
