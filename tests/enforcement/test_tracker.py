"""Seeded histories of a node, through the pure step. `World` checks the invariants on the way."""

import random
from dataclasses import replace

import pytest

from numaward.enforcement.containers import Obstacle
from numaward.enforcement.tracker import Options, needs_synchronize
from numaward.host.topology import read_machine
from numaward.model.idset import IdSet
from numaward.model.pod import Qos
from tests.enforcement.world import CREATED, RUNNING, World
from tests.support.machines import SMALL, machine_root

SIZES = (500, 1000, 1000, 1500, 2000, 2000, 3000, 4000)


def advance_pod(world, chance, pod):
    """The kubelet's next step for one pod: it runs the init container to its end, and then keeps the apps running."""
    present = {each.name: each for each in world.containers if each.pod is pod}
    if starting := next((each for each in present.values() if each.state is CREATED), None):
        if chance.random() < 0.1:
            world.stop(starting, reported=chance.random() < 0.5)  # the start fails
            world.start(world.create(pod, starting.name, pod.apps.get(starting.name, pod.init)))
        else:
            world.start(starting, reported=chance.random() < 0.9)
    elif "init" in present:
        world.stop(present["init"])
        pod.initialised = True
    elif pod.init and not pod.initialised:
        world.create(pod, "init", pod.init)
    elif missing := next((name for name in pod.apps if name not in present), None):
        world.create(pod, missing, pod.apps[missing])
    else:
        return False
    return True


def disturb(world, chance):
    apps = [each for each in world.containers if each.state is RUNNING and each.name in each.pod.apps]
    app, action = chance.choice(apps or [None]), chance.random()
    if action < 0.1 and len(world.pods) < 6:
        sizes = {f"app{n}": chance.choice(SIZES) for n in range(chance.randint(1, 3))}
        world.run_pod(sizes, chance.choice((0, 0, *SIZES)), chance.choice([Qos.GUARANTEED] * 4 + [Qos.BURSTABLE]))
    elif action < 0.55 and world.pods:
        advance_pod(world, chance, chance.choice(world.pods))
    elif action < 0.62 and app:
        world.stop(app)
    elif action < 0.69 and app and app.pod.sandbox.qos is Qos.GUARANTEED:
        world.resize(app, chance.choice(SIZES))
    elif action < 0.72 and world.pods:
        world.start(world.create(chance.choice(world.pods), f"debugger-{world.now}-{len(world.containers)}", 0))
    elif action < 0.75 and world.pods:
        world.end_pod(chance.choice(world.pods))
    elif action < 0.79 and world.late_calls:
        world.call(*world.late_calls.pop(chance.randrange(len(world.late_calls))))
    elif action < 0.81:
        world.reply_is_late = True
    elif action < 0.84:
        world.restart_agent()
    elif action < 0.87:
        world.restart_runtime(reload_specs=chance.random() < 0.5)
    elif action < 0.89:
        world.ledger_fault = None if world.ledger_fault else "the disk is full"
    else:
        world.tick(chance.choice((0.25, 3, 40)))


def settle(world, chance):
    world.ledger_fault, world.reply_is_late = None, False
    for pod in world.pods:
        while advance_pod(world, chance, pod):
            pass
    for _ in range(6):
        world.tick(31)
    assert not needs_synchronize(world.tracker, world._inputs())


@pytest.mark.parametrize("seed", range(60))
def test_no_cpu_is_held_twice_or_leaked_and_no_container_loses_its_pin(seed):
    chance, world = random.Random(seed), World()
    for _ in range(2):
        for _ in range(100):
            disturb(world, chance)
        settle(world, chance)
        pins = IdSet.union(each.pin for each in world.containers)
        assert pins == IdSet.union(row.placed.cpus for row in world.ledger.allocations), "a CPU is leaked"
        assert len(pins) == sum(len(each.pin) for each in world.containers)
        for each in world.containers:
            size = each.pod.apps.get(each.name, 0) if each.pod.sandbox.qos is Qos.GUARANTEED else 0
            unaligned = world.tracker.containers[each.id].unaligned
            if world.tracker.containers[each.id].foreign:
                # Its old pin left the ledger, the reply was lost, and the agent restarted. It is reported.
                assert each.resized
            elif size and size % 1000 == 0 and not (unaligned and unaligned.obstacle is Obstacle.NO_ROOM):
                assert 1000 * len(each.pin) == size
            else:
                assert (each.cgroup.cpus or world.machine.online_cpus) == world.machine.online_cpus - pins
                assert (each.cgroup.quota or 0) == 100 * size
    if seed % 2:
        for pod in list(world.pods):
            world.end_pod(pod)
    else:
        world.options = Options(undo=True)
        world.restart_agent()
    settle(world, chance)
    assert not world.ledger.allocations and not any(each.pin for each in world.containers)


@pytest.fixture(scope="module")
def large():
    return read_machine(machine_root(replace(SMALL, cores=160)))


@pytest.mark.parametrize("count", [256, 300])
def test_a_container_past_the_cap_on_shares_gets_all_its_cpus(large, count):
    world = World(large)
    big = world.start(world.create(world.run_pod({"app": 1000 * count}), "app", 1000 * count))
    pinned = big.pin
    for allocations in (world.ledger.allocations, ()):
        world.ledger, world.kept = world._ledger(allocations), {}
        world.restart_agent()
        world.connect()
        assert (len(pinned), big.pin, world.ledger.allocations[0].placed.cpus) == (count, pinned, pinned)


def test_without_a_quota_its_size_is_unknown_and_it_is_reported(large):
    world = World(large, limited=False)
    big = world.start(world.create(world.run_pod({"app": 300_000}), "app", 300_000))
    assert not big.pin and world.tracker.containers[big.id].unaligned.obstacle is Obstacle.SIZE_UNKNOWN
