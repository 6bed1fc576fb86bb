import os
import random
import resource
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest

from numaward.daemon.allocator import allocator as allocator_module
from numaward.daemon.allocator.allocator import Allocator
from numaward.host.root import MemoryRoot
from numaward.host.topology import read_machine
from numaward.model.allocation import Holder, HolderKind, Owner
from numaward.model.errors import AlreadyExists, FailedPrecondition, InputError, InvalidRequest, ResourceExhausted
from numaward.model.idset import IdSet
from numaward.model.machine import Device, DeviceKind
from numaward.model.pod import PodRef
from numaward.model.settings import DEFAULT_POLICY
from numaward.placement.search import BudgetExceeded
from numaward.state import decisions as answers
from tests.support.allocating import cpus_of, machine, request, running_allocator, until
from tests.support.machines import machine_root, machine_tree
from tests.support.needs import REPOSITORY

GPU = Device("0000:81:00.0", DeviceKind.GPU, numa_node=1, vendor_id=0x10DE)
ONE_GPU = {"nvidia.com/gpu": 1}


@pytest.fixture
def allocator(tmp_path):
    with running_allocator(tmp_path) as allocator:
        yield allocator


def without_cpu_9():
    files, links = machine_tree()
    cpus = "sys/devices/system/cpu"
    files = {path: text for path, text in files.items() if not path.startswith(f"{cpus}/cpu9/")}
    files |= {f"{cpus}/online": "0-8,10-15\n", f"{cpus}/offline": "9\n", f"{cpus}/cpu9/online": "0\n"}
    return read_machine(MemoryRoot(files, links))


def test_an_allocation_takes_cpus_and_its_release_returns_them(allocator):
    empty = allocator.state
    assert (empty.owner, str(empty.shared_cpus)) == (Owner.AGENT, "0-15")
    decision = allocator.allocate(request())
    assert str(cpus_of(decision)) == "1,9"
    assert allocator.state.shared_cpus == decision.shared_cpus == IdSet.parse("0,2-8,10-15")
    assert empty.allocations == ()

    (ended,) = allocator.release(decision.allocation_id)
    assert ended.pod == PodRef("default", "web")
    assert allocator.release(decision.allocation_id) == allocator.release(ended.pod) == ()
    assert allocator.state == replace(empty, revision=empty.revision + 2)


def test_dry_runs_refusals_and_plain_retries_change_nothing(allocator):
    held = allocator.allocate(request())
    before = allocator.state
    assert allocator.allocate(request()) == allocator.allocate(request(dry_run=True)) == held
    assert allocator.allocate(request("wide", 10)).reason == "TopologyAffinityError"
    predicted = allocator.allocate(request("next", dry_run=True))
    assert allocator.state is before
    assert replace(allocator.allocate(request("next")), allocation_id=None) == predicted


@pytest.mark.parametrize("dry_run", [False, True])
def test_a_retry_for_other_resources_is_an_error(allocator, dry_run):
    allocator.allocate(request())
    with pytest.raises(AlreadyExists, match=r"default/web holds .* release it first"):
        allocator.allocate(request(cpus=4, dry_run=dry_run))


def test_two_pods_of_one_name_never_share_an_allocation(allocator):
    first = allocator.allocate(request())
    assert allocator.allocate(request(uid="a")) == first
    second = allocator.allocate(request(uid="b"))
    assert not cpus_of(first) & cpus_of(second)
    assert [each.id for each in allocator.release(PodRef("", "", "a"))] == [first.allocation_id]
    assert [each.id for each in allocator.release(PodRef("default", "web"))] == [second.allocation_id]


def test_requests_without_a_pod_are_always_new(allocator):
    first, second = (allocator.allocate(request(names_pod=False)) for _ in range(2))
    assert not cpus_of(first) & cpus_of(second)
    assert allocator.release(PodRef("default", "web")) == ()


@pytest.mark.parametrize(
    "bad",
    [
        request(ttl=0),
        request(ttl=-1),
        request(ttl=float("nan")),
        request(ttl=float("inf")),
        request(name=""),
        request(holder=Holder(HolderKind.PROCESS)),
    ],
)
def test_invalid_requests(allocator, bad):
    with pytest.raises(InvalidRequest):
        allocator.allocate(bad)


def test_a_search_past_its_budget_is_an_error_and_not_a_refusal(allocator, monkeypatch):
    def give_up(node, pod):
        raise BudgetExceeded

    monkeypatch.setattr(answers, "admit", give_up)
    with pytest.raises(ResourceExhausted):
        allocator.allocate(request())


def test_the_runtime_takes_an_allocation_over_and_then_it_cannot_be_released(allocator):
    held = allocator.allocate(request(ttl=60))
    assert allocator.allocate(request(uid="a", holder=Holder(HolderKind.NRI))) == replace(held, enforced=True)
    assert allocator.state.allocations[0].expires_at is None
    with pytest.raises(FailedPrecondition, match="the container runtime still uses"):
        allocator.release(held.allocation_id)


def test_a_held_gpu_stays_held_when_its_uuid_arrives(tmp_path):
    with running_allocator(tmp_path, on=machine(GPU)) as allocator:
        held = allocator.allocate(request(devices=ONE_GPU))
        (placed,) = held.containers
        assert (placed.devices[0].id, str(placed.numa_nodes), held.unchecked) == (GPU.address, "1", ())
        allocator.set_machine(machine(replace(GPU, uuid="GPU-1", numa_node=0)))
        assert not allocator.allocate(request("other", devices=ONE_GPU)).admitted
        assert allocator.allocate(request(devices=ONE_GPU)) == held
        allocator.set_machine(machine())
        assert f"no longer has ({GPU.address})" in allocator.state.warnings[0]


def test_devices_that_the_agent_lacks(tmp_path):
    display = Device("0000:03:00.0", DeviceKind.GPU, numa_node=0, vendor_id=0x1A03)
    with running_allocator(tmp_path, on=machine(replace(GPU, vendor_id=0x1002), display)) as allocator:
        refused = allocator.allocate(request(devices=ONE_GPU))
        assert (refused.admitted, refused.reason) == (False, "OutOfnvidia.com/gpu")
        hints = {each.resource: each.hints for each in allocator.hints(request(devices=ONE_GPU).pod, 4)}
        assert (len(hints["cpu"]), hints["nvidia.com/gpu"]) == (3, ())
        admitted = allocator.allocate(request(devices={"amd.com/gpu": 1, "example.com/nic": 1, "nvidia.com/gpu": 0}))
        assert [device.id for device in admitted.containers[0].devices] == [GPU.address]
        assert [gap.subject for gap in admitted.unchecked] == ["example.com/nic"]


def test_cpus_that_go_offline_stay_allocated_and_are_reported(tmp_path):
    with running_allocator(tmp_path) as allocator:
        held = allocator.allocate(request())
    policy = replace(DEFAULT_POLICY, reserved_cpus=IdSet([0]))
    with running_allocator(tmp_path, on=without_cpu_9(), policy=policy) as allocator:
        (warning,) = allocator.state.warnings
        assert "default/web holds CPUs that are offline (9)" in warning
        again = allocator.allocate(request())
        assert (again.containers, *map(str, again.unchecked)) == (held.containers, warning)
        allocator.set_machine(machine())
        assert (allocator.state.warnings, allocator.state.shared_cpus) == ((), held.shared_cpus)
        allocator.set_machine(without_cpu_9())
        allocator.release(held.allocation_id)
        assert (allocator.state.warnings, str(allocator.state.shared_cpus)) == ((), "0-8,10-15")


def test_a_changed_policy_keeps_rows_and_books_none_twice(tmp_path):
    with running_allocator(tmp_path) as allocator:
        held = cpus_of(allocator.allocate(request(cpus=4)))
    with running_allocator(tmp_path, policy=replace(DEFAULT_POLICY, reserved_cpus=IdSet([99]))) as allocator:
        assert (len(allocator.state.allocations), allocator.state.shared_cpus) == (1, None)
        with pytest.raises(FailedPrecondition, match="99"):
            allocator.allocate(request("other"))
    with running_allocator(tmp_path, policy=replace(DEFAULT_POLICY, reserved_cpus=IdSet([1]))) as allocator:
        assert "no longer hands out (1)" in allocator.state.warnings[0]
        decisions = [allocator.allocate(request(f"p{n}", 1)) for n in range(16)]
        given = [cpu for each in decisions if each.admitted for cpu in cpus_of(each)]
        assert len(IdSet(given) - held) == len(given) == 15 - len(held)


def test_a_second_agent_on_the_same_state(tmp_path, allocator):
    with pytest.raises(InputError, match=r"another agent .* --state-dir"):
        Allocator(machine_root(), machine(), tmp_path)
    assert allocator.allocate(request()).admitted


def test_a_damaged_ledger_fails_allocation_only_until_it_is_moved_away(tmp_path, monkeypatch):
    monkeypatch.setattr(allocator_module, "TEND_SECONDS", 0)
    (tmp_path / "ledger.db").write_text("x" * 5000)
    errors = []
    with running_allocator(tmp_path, on_error=errors.append) as allocator:
        for call in (lambda: allocator.allocate(request()), lambda: allocator.release("any")):
            with pytest.raises(FailedPrecondition, match="damaged"):
                call()
        assert "ledger cannot be read" in str(allocator.allocate(request(dry_run=True)).unchecked[0])
        assert (allocator.state.shared_cpus, allocator.advancing(), errors[0]) == (None, True, "ledger")
        (tmp_path / "ledger.db").rename(tmp_path / "damaged")
        until(allocator, lambda state: not state.ledger_problem)
        assert allocator.allocate(request()).unchecked == ()


def test_a_state_folder_that_cannot_be_made(tmp_path):
    (tmp_path / "file").touch()
    with running_allocator(tmp_path / "file" / "state") as allocator:
        assert "Not a directory" in allocator.state.ledger_problem


def test_what_cannot_be_written_is_neither_acknowledged_nor_published(allocator):
    held = allocator.allocate(request())
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1000, limits[1]))
    try:
        for call in (lambda: allocator.allocate(request("more")), lambda: allocator.release(held.allocation_id)):
            with pytest.raises(FailedPrecondition, match="free space"):
                call()
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert allocator.state.ledger_problem
    assert allocator.allocate(request()) == held
    assert allocator.allocate(request("more")).admitted
    assert allocator.state.ledger_problem is None


def test_watchers_wake_on_a_change_and_at_the_stop(allocator):
    before = allocator.state
    assert allocator.wait_for_change(before.revision, 0.01) is before
    threading.Timer(0.05, allocator.allocate, [request()]).start()
    after = allocator.wait_for_change(before.revision, 600)
    assert len(after.allocations) == 1
    threading.Timer(0.05, allocator.stop).start()
    assert allocator.wait_for_change(after.revision, 600) is after
    assert not allocator.advancing()
    with pytest.raises(FailedPrecondition, match="stopping"):
        allocator.allocate(request("late"))


def test_concurrent_callers_never_get_the_same_cpu(allocator):
    with ThreadPoolExecutor(8) as pool:
        decisions = list(pool.map(allocator.allocate, [request(f"p{n}", 1) for n in range(24)]))
    assert sorted(cpu for each in decisions if each.admitted for cpu in cpus_of(each)) == list(range(1, 16))


CHURN = """
import itertools, os, pathlib, sys
from tests.support.allocating import request, running_allocator
with running_allocator(pathlib.Path(sys.argv[1])) as allocator:
    for n in itertools.count():
        if len(allocator.state.allocations) >= 6:
            oldest = allocator.state.allocations[0].id
            os.write(1, f"releasing {oldest}\\n".encode())
            allocator.release(oldest)
            os.write(1, f"released {oldest}\\n".encode())
        os.write(1, f"held {allocator.allocate(request(names_pod=False)).allocation_id}\\n".encode())
"""


def test_what_was_acknowledged_survives_kill_9(tmp_path):
    last_word = {}
    chance = random.Random(1)
    environment = os.environ | {"PYTHONPATH": f"{REPOSITORY}{os.pathsep}{REPOSITORY / 'tools'}"}
    for _ in range(4):
        command = [sys.executable, "-c", CHURN, tmp_path]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=environment) as agent:
            lines = [agent.stdout.readline() for _ in range(chance.randrange(10, 60))]
            agent.kill()
            lines += agent.stdout.readlines()
        last_word |= {allocation: word for word, allocation in map(str.split, lines)}
        with running_allocator(tmp_path) as allocator:
            assert allocator.state.ledger_problem is None
            found = {each.id: each.placed.cpus for each in allocator.state.allocations}
        assert {each for each, word in last_word.items() if word == "held"} <= found.keys()
        assert not {each for each, word in last_word.items() if word == "released"} & found.keys()
        assert len(IdSet.union(found.values())) == 2 * len(found) >= 10
