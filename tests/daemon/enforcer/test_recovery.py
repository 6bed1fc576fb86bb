"""Restarts, lost updates, lost ledgers and a kubelet that turns static: none may do harm."""

import random
import shutil
import socket
from dataclasses import replace

import pytest

from numaward.daemon.allocator import kubelet_watch
from numaward.model.allocation import Owner
from numaward.model.idset import IdSet
from numaward.model.kubelet import SOCKET
from numaward.model.settings import DEFAULT_POLICY
from numaward.store.ledger import Ledger, LedgerError
from tests.support.agent import wait_until
from tests.support.enforcing import ALL, NODES, cpus
from tests.support.nri import PERIOD, RUNNING

STRICT = replace(DEFAULT_POLICY, cpu_options={"strict-cpu-reservation": "true"})


@pytest.mark.parametrize("policy", [None, STRICT], ids=["default", "strict"])
@pytest.mark.parametrize("ledger", ["kept", "lost"])
def test_a_restart_moves_no_pinned_container(node, runtime, ledger, policy):
    node.start(policy)
    web = runtime.run("web")
    gone, db = runtime.run("gone", "Guaranteed", 4), runtime.run("db", "Guaranteed", 2)
    pinned = cpus(db)
    node.stop()
    assert cpus(db) == pinned and not cpus(web) & pinned
    runtime.remove_pod(gone.pod)
    meanwhile, wants = runtime.run("meanwhile"), runtime.run("wants", "Guaranteed", 2)
    if ledger == "lost":
        shutil.rmtree(node.state_dir)
    node.start(policy)
    assert (cpus(db), db.updates) == (pinned, 0)
    assert node.held == {"db": pinned, "wants": cpus(wants)} and wants.cgroup.quota == -1
    assert cpus(web) == cpus(meanwhile) == ALL - pinned - cpus(wants) - IdSet([0] if policy else [])


def test_a_restart_of_the_runtime_sends_nothing_that_is_in_force(node, runtime):
    node.start()
    db, web = runtime.run("db", "Guaranteed", 2), runtime.run("web")
    runtime.restart()
    assert (db.updates, web.updates) == (0, 0) and node.held == {"db": cpus(db)}


def test_cpus_wait_for_a_crashed_container_only_while_its_sandbox_runs(node, runtime):
    node.start()
    crashed, deleted = (runtime.run(name, "Guaranteed", 2) for name in ("crashed", "deleted"))
    node.stop()
    runtime.stop(crashed)
    runtime.stop_pod(deleted.pod)
    node.start()
    assert list(node.held) == ["crashed"]
    assert cpus(runtime.create(crashed.pod, "app", 2)) == cpus(crashed)


def test_an_update_that_a_starting_container_lost_is_sent_again(node, runtime):
    node.start()
    slow = runtime.create(runtime.run_pod("slow"))
    db = runtime.run("db", "Guaranteed", 2)
    assert cpus(slow) == ALL
    runtime.start(slow)
    node.eventually(lambda: cpus(slow) == ALL - cpus(db))


@pytest.mark.parametrize("qos", ["BestEffort", "Guaranteed"])
def test_a_container_that_synchronize_missed_is_taken_in_when_it_starts(node, runtime, qos):
    """containerd asks its plugins about a container before it stores it, and lists only what it has stored."""
    node.start()
    db = runtime.run("db", "Guaranteed", 2)
    node.stop()
    missed = runtime.create(runtime.run_pod("missed", qos, 2), "app", 2)
    del runtime.containers[missed.id]
    node.start()
    runtime.containers[missed.id] = missed
    runtime.start(missed)
    node.eventually(lambda: not cpus(missed) & cpus(db))
    assert ("missed" in node.held) == (qos == "Guaranteed")


def test_a_container_that_exits_before_its_start_is_told_costs_no_reconnection(node, runtime):
    node.start()
    brief = runtime.create(runtime.run_pod("brief"))
    runtime.stop(brief)
    runtime.start(brief)
    assert not node.tick() and runtime.connections == 1


def test_a_crashed_container_keeps_its_cpus_through_a_restart_of_the_agent(node, runtime):
    node.start()
    pod = runtime.run_pod("db", "Guaranteed", 4)
    crashed, other = (runtime.start(runtime.create(pod, name, 2)) for name in ("app", "other"))
    runtime.stop(crashed)
    node.restart()
    assert node.held == {"db": cpus(crashed) | cpus(other)}


def test_a_failing_ledger_fails_no_pod_and_unpins_none(node, runtime, monkeypatch):
    def fail(*_):
        raise LedgerError("the disk is full")

    node.start(refuse_unaligned=True)
    db = runtime.run("db", "Guaranteed", 2)
    with monkeypatch.context() as broken:
        broken.setattr("numaward.daemon.allocator.allocator.TEND_SECONDS", 0.1)
        broken.setattr(Ledger, "commit", fail)
        broken.setattr(Ledger, "probe", fail)
        new = runtime.run("new", "Guaranteed", 2)
        runtime.restart()
        assert (cpus(new), db.updates) == (ALL - cpus(db), 0)
        node.warning("unpinned: the disk is full")
    node.eventually(lambda: len(cpus(new)) == 2)
    assert node.held == {"db": cpus(db), "new": cpus(new)}


def test_a_damaged_ledger_still_keeps_others_off_the_pins(node, runtime):
    node.start()
    db = runtime.run("db", "Guaranteed", 2)
    node.stop()
    (node.state_dir / "ledger.db").write_text("damaged")
    web = runtime.run("web")
    node.start()
    assert (cpus(web), db.updates) == (ALL - cpus(db), 0)


def test_hot_plug_replaces_a_lost_cpu_and_returns_it_to_the_pool(node, runtime):
    def plug(machine):
        node.machine = machine
        node.allocator.set_machine(machine)

    whole = node.start().machine
    web, db = runtime.run("web"), runtime.run("db", "Guaranteed", 2)
    lost = IdSet([cpus(db).lowest])
    plug(replace(whole, online_cpus=ALL - lost, online_list=ALL - lost, offline_cpus=lost))
    node.eventually(lambda: not cpus(db) & lost and cpus(web) == ALL - lost - cpus(db))
    assert len(cpus(db)) == 2 and node.held == {"db": cpus(db)}
    plug(whole)
    node.eventually(lambda: cpus(web) == ALL - cpus(db))


def test_nothing_is_changed_while_the_kubelet_is_static_whatever_the_owner(node, runtime, tmp_path, monkeypatch):
    def configure(policy):
        (tmp_path / "new").write_text(f"cpuManagerPolicy: {policy}\nreservedSystemCPUs: '0'\n")
        (tmp_path / "new").rename(tmp_path / "kubelet.yaml")

    monkeypatch.setattr(kubelet_watch, "POLL_SECONDS", 0.05)
    configure("none")
    node.kubelet.__exit__()
    node.start(kubelet_config=[tmp_path / "kubelet.yaml"], owner=Owner.AGENT)
    web, db = runtime.run("web"), runtime.run("db", "Guaranteed", 2)
    configure("static")
    node.warning("Nothing is enforced: the kubelet's CPU policy is static")
    new = runtime.run("new", "Guaranteed", 2)
    runtime.stop(db)
    runtime.restart()
    assert (cpus(new), web.updates, list(node.held)) == (ALL, 1, ["db"])
    assert node.metric("enforcement_connected") == {(): 0}
    configure("none")
    node.eventually(lambda: len(cpus(new)) == 2)


@pytest.mark.parametrize("ledger", ["kept", "lost"])
def test_undo_is_ready_once_everything_is_handed_back(node, runtime, ledger):
    node.start(bind_memory=True)
    web, db = runtime.run("web", "Burstable", 1, limit=3), runtime.run("db", "Guaranteed", 2)
    slow = runtime.create(runtime.run_pod("slow", "Guaranteed", 2), "app", 2)
    node.stop()
    if ledger == "lost":
        shutil.rmtree(node.state_dir)
    node.start(undo=True)
    assert not node.held and not node.loop.ready() and len(cpus(slow)) == 2
    runtime.start(slow)
    node.eventually(node.loop.ready)
    assert all(cpus(each) == ALL for each in (web, db, slow, runtime.run("new", "Guaranteed", 2)))
    assert [each.cgroup.quota / PERIOD for each in (web, db, slow)] == [3, 2, 2]
    assert db.cgroup.mems == slow.cgroup.mems == IdSet([0, 1]) and not web.cgroup.mems


def test_undo_does_not_wait_for_a_node_without_nri(node, runtime):
    runtime.shut_down()
    runtime.socket.unlink()
    assert node.start(undo=True, wait=False).loop.ready()


@pytest.mark.parametrize("seed", range(3))
def test_churn_holds_no_cpu_twice_and_leaks_none(node, runtime, seed):
    def settled():
        with runtime.lock:
            running = [each for each in runtime.live() if each.state == RUNNING]
            pins = [cpus(each) for each in running if each.cgroup.quota == -1]
            pool = ALL - IdSet.union(pins)
            assert sum(map(len, pins)) == len(ALL - pool) and all(pin <= NODES[0] or pin <= NODES[1] for pin in pins)
            return all(cpus(each) == pool for each in running if each.cgroup.quota != -1)

    chance = random.Random(seed)
    node.start()
    for step in range(60):
        action, live = chance.random(), runtime.live()
        if action < 0.4 or not live:
            counts = chance.choices([0.5, 1, 2, 3], k=chance.randint(1, 2))
            pod = runtime.run_pod(f"pod{step}", chance.choice(["Guaranteed"] * 3 + ["Burstable"]), sum(counts))
            for container in [runtime.create(pod, f"app{n}", count) for n, count in enumerate(counts)]:
                runtime.start(container)
        elif action < 0.7:
            runtime.remove_pod(chance.choice(live).pod)
        elif action < 0.85:
            runtime.stop(crashed := chance.choice(live))
            runtime.start(runtime.create(crashed.pod, crashed.name, crashed.spec.shares / 1024))
        elif action < 0.95:
            node.stop()
            runtime.remove_pod(chance.choice(live).pod)
            runtime.run(f"meanwhile{step}", "Guaranteed", 1)
            node.start()
        else:
            runtime.restart()
        node.eventually(settled)
    for pod in list(runtime.pods.values()):
        runtime.remove_pod(pod)
    node.eventually(lambda: not node.held)
    assert node.allocator.state.shared_cpus == ALL


@pytest.mark.parametrize("seen", [True, False])
@pytest.mark.parametrize("crashes", ["first", "second"])
def test_a_resize_does_not_cost_a_crashed_sibling_its_cpus(node, runtime, seen, crashes):
    node.start()
    pod = runtime.run_pod("db", "Guaranteed", 4)
    containers = {name: runtime.start(runtime.create(pod, name, 2)) for name in ("first", "second")}
    crashed, (grown,) = containers.pop(crashes), containers.values()
    if not seen:
        node.stop()
    runtime.update(grown, 3)
    runtime.stop(crashed)
    for _ in range(2):
        node.restart()
        assert node.held == {"db": cpus(grown) | cpus(crashed)} and len(cpus(grown)) == 3


@pytest.mark.parametrize("agent", ["stays up", "restarts too"])
@pytest.mark.parametrize(("before", "after"), [(2, 4), (4, 2), (0.5, 1.5), (0.5, 2), (2, 2.5)])
def test_a_resize_outlasts_a_runtime_that_reloads_the_specs_of_creation(node, runtime, agent, before, after):
    """CRI-O does that."""
    node.start()
    runtime.run("neighbour", "Guaranteed", 1)
    db = runtime.run("db", "Guaranteed", before)
    created = db.spec
    runtime.update(db, after)
    resized, held = db.cgroup, node.held
    db.spec = created
    for _ in range(2):
        runtime.restart() if agent == "stays up" else node.restart()
        assert (db.cgroup, node.held) == (resized, held)


@pytest.mark.parametrize("kubelet", ["hangs", "restarts"])
def test_a_kubelet_that_misses_a_poll_does_not_switch_enforcement_off(node, runtime, monkeypatch, kubelet):
    monkeypatch.setattr(kubelet_watch, "POLL_SECONDS", 0.02)
    node.start()
    db = runtime.run("db", "Guaranteed", 2)
    if kubelet == "restarts":
        node.kubelet.__exit__()
        node.start_kubelet()
    node.kubelet.hung = True
    wait_until(lambda: "when it last told" in node.allocator.state.owner_reason)
    node.tick()
    web, new = runtime.run("web"), runtime.run("new", "Guaranteed", 2)
    assert (len(cpus(new)), cpus(web), runtime.connections) == (2, ALL - cpus(db) - cpus(new), 1)


def test_a_kubelet_that_stays_silent_after_a_restart_may_have_turned_static(node, runtime, monkeypatch):
    monkeypatch.setattr(kubelet_watch, "POLL_SECONDS", 0.02)
    monkeypatch.setattr(kubelet_watch, "RESTART_SECONDS", 0.1)
    node.start().kubelet.__exit__()
    with socket.socket(socket.AF_UNIX) as silent:
        silent.bind(str(runtime.root / SOCKET))
        node.warning("Nothing is enforced: there is a kubelet, and its CPU policy is unknown")
    assert cpus(runtime.run("db", "Guaranteed", 2)) == ALL


def test_undo_beside_a_static_kubelet_stays_healthy_with_a_damaged_ledger(node, tmp_path):
    node.state_dir.mkdir()
    (node.state_dir / "ledger.db").write_text("damaged")
    (tmp_path / "kubelet.yaml").write_text("cpuManagerPolicy: static\nreservedSystemCPUs: '0'\n")
    node.start(kubelet_config=[tmp_path / "kubelet.yaml"], undo=True, wait=False).tick(120)
    assert node.loop.advancing() and not node.loop.ready()


def test_undo_beside_a_static_kubelet_only_ends_the_allocations(node, runtime, tmp_path):
    node.start()
    db = runtime.run("db", "Guaranteed", 2)
    (tmp_path / "kubelet.yaml").write_text("cpuManagerPolicy: static\nreservedSystemCPUs: '0'\n")
    node.restart(kubelet_config=[tmp_path / "kubelet.yaml"], undo=True, wait=False)
    node.tick()
    assert node.loop.ready() and not node.held and (db.updates, runtime.connections) == (0, 1)
