"""Faults that a review of enforcement found. Each test asserts what the manual promises."""

from dataclasses import replace

import pytest

from numaward.model.quantity import Quantity
from numaward.model.settings import DEFAULT_POLICY, MemoryReservation
from tests.daemon.enforcer.test_pinning import GPUS, beforehand
from tests.support.agent import wait_until
from tests.support.allocating import machine
from tests.support.enforcing import cpus
from tests.support.nri import PERIOD

pytestmark = pytest.mark.xfail(strict=True, reason="not yet fixed")


def test_an_ephemeral_container_does_not_cost_a_crashed_one_its_cpus(node, runtime):
    node.start()
    runtime.stop(db := runtime.run("db", "Guaranteed", 6))
    runtime.start(runtime.create(db.pod, "debugger", 0))
    assert node.held == {"db": cpus(db)}


def test_a_resize_does_not_cost_a_crashed_sibling_its_cpus(node, runtime):
    node.start()
    pod = runtime.run_pod("db", "Guaranteed", 4)
    grown, crashed = (runtime.start(runtime.create(pod, name, 2)) for name in ("grown", "crashed"))
    runtime.update(grown, 3)
    runtime.stop(crashed)
    node.restart()
    assert node.held == {"db": cpus(grown) | cpus(crashed)}


def test_a_resized_container_with_legacy_gpus_is_reported(node, runtime):
    node.machine = machine(*GPUS)
    node.start()
    runtime.update(runtime.run("job", "Guaranteed", 2, env=["NVIDIA_VISIBLE_DEVICES=GPU-far"]), 6)
    wait_until(lambda: node.allocator.state.warnings, 0.5)


def test_a_container_that_found_no_room_is_pinned_once_there_is_some(node, runtime):
    node.start()
    *first, late = (runtime.run(name, "Guaranteed", 6) for name in ("a", "b", "late"))
    runtime.remove_pod(first[0].pod)
    runtime.run("web")
    assert len(cpus(late)) == 6


def test_a_dry_run_repeats_what_a_pod_of_two_containers_holds(node, runtime):
    node.start()
    pod = runtime.run_pod("db", "Guaranteed", 4)
    running = [runtime.start(runtime.create(pod, name, 2)) for name in ("app", "side")]
    decision = node.allocator.allocate(beforehand("db", ("app", 2), ("side", 2), dry_run=True))
    assert [each.cpus for each in decision.containers] == list(map(cpus, running))


def test_the_static_memory_policy_is_applied(node, runtime):
    reserved = MemoryReservation(0, {"memory": Quantity.parse("100Mi")})
    node.start(replace(DEFAULT_POLICY, memory_policy="Static", reserved_memory=(reserved,)))
    db = runtime.run("db", "Guaranteed", 2)
    assert db.cgroup.mems == node.allocator.state.allocations[0].containers[0].mems


def test_a_late_stop_of_an_old_sandbox_keeps_the_pods_cpus(node, runtime):
    node.start()
    runtime.stop(old := runtime.run("db", "Guaranteed", 2))
    new = runtime.start(runtime.create(runtime.run_pod("db", "Guaranteed", 2, uid=old.pod.uid), "app", 2))
    node.restart()
    runtime.stop(new)
    runtime.stop_pod(old.pod)
    assert node.held == {"db": cpus(new)}


def test_a_resize_outlasts_a_runtime_that_reloads_the_specs_of_creation(node, runtime):
    node.start()
    db, api = runtime.run("db", "Guaranteed", 2), runtime.run("api", "Guaranteed", 0.5)
    created = db.spec, api.spec
    runtime.update(db, 4)
    runtime.update(api, 1.5)
    db.spec, api.spec = created
    runtime.restart()
    assert (len(cpus(db)), api.cgroup.quota) == (4, 1.5 * PERIOD)
