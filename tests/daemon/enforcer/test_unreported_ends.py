"""containerd does not tell of every end, and lists some containers that will never run. No CPU may leak for that."""

import contextlib

import pytest

from tests.support.enforcing import ALL, cpus
from tests.support.nri import CREATED, RUNNING, Refused


def test_a_pod_from_before_the_runtimes_restart_gives_its_cpus_up_unreported(node, runtime):
    node.start()
    crashed, ended, running = (runtime.run(name, "Guaranteed", 2) for name in ("crashed", "ended", "running"))
    runtime.restart()
    runtime.stop(crashed)
    runtime.stop_pod(ended.pod)
    node.eventually(lambda: node.held == {"crashed": cpus(crashed), "running": cpus(running)})
    assert runtime.connections == 2


@pytest.mark.parametrize("last", ["failed to start", "a fraction"])
def test_a_pod_ends_although_its_last_container_ended_unreported_too(node, runtime, last):
    node.start()
    web, pod = runtime.run("web"), runtime.run_pod("job", "Guaranteed", 2.5)
    app, helper = runtime.create(pod, "app", 2), runtime.start(runtime.create(pod, "helper", 0.5))
    if last == "a fraction":
        runtime.start(app)
    runtime.restart()
    runtime.stop(helper if last == "a fraction" else app, told=False)
    runtime.stop_pod(pod)
    node.eventually(lambda: not node.held and cpus(web) == ALL)


def test_a_pod_that_got_a_new_sandbox_unreported_keeps_its_cpus_until_that_one_ends(node, runtime):
    node.start()
    old = runtime.run("db", "Guaranteed", 2)
    runtime.restart()
    runtime.stop_pod(old.pod)
    new = runtime.start(runtime.create(runtime.run_pod("db", "Guaranteed", 2, uid=old.pod.uid), "app", 2))
    node.tick(3)
    assert node.held == {"db": cpus(new)}
    runtime.remove_pod(new.pod)
    assert not node.held


def test_a_cgroup_that_cannot_be_listed_ends_no_pod(node, runtime, monkeypatch):
    node.start()
    db = runtime.run("db", "Guaranteed", 2)
    runtime.restart()
    monkeypatch.setattr("numaward.host.root.DirectoryRoot.folders", lambda root, path: [])
    node.tick(3)
    assert node.held == {"db": cpus(db)}


@pytest.mark.parametrize("restart", [False, True])
def test_an_init_container_that_ended_unseen_gives_its_cpus_up(node, runtime, restart):
    """containerd can list it as running, and tell of its end before it counts the plugin in."""
    node.start()
    web, pod = runtime.run("web"), runtime.run_pod("db", "Guaranteed", 2)
    init = runtime.start(runtime.create(pod, "init", 2))
    runtime.stop(init, told=False)
    app = runtime.start(runtime.create(pod, "app", 2))
    pinned = cpus(app)
    if restart:
        node.restart()
    node.eventually(lambda: node.held == {"db": pinned} and cpus(web) == ALL - pinned)
    assert cpus(app) == pinned


@pytest.mark.parametrize("retried", [True, False])
def test_an_init_container_that_ended_unseen_does_not_keep_its_pod_refused(node, runtime, retried):
    def create_app():
        with contextlib.suppress(Refused):
            return runtime.create(pod, "app", 6)

    node.start(refuse_unaligned=True)
    pod = runtime.run_pod("job", "Guaranteed", 6)
    runtime.stop(runtime.create(pod, "init", 6), told=False)
    if retried:
        runtime.stop(runtime.start(runtime.create(pod, "init", 6)))
    app = runtime.start(create_app() if retried else node.eventually(create_app))
    node.eventually(lambda: len(cpus(app)) == 6 and node.held == {"job": cpus(app)})


def test_a_container_whose_stop_was_told_is_not_revived_by_a_stale_list(node, runtime):
    node.start()
    web, db = runtime.run("web"), runtime.run("db", "Guaranteed", 2)
    runtime.stop(db)
    db.state = RUNNING
    runtime.restart()
    assert cpus(web) == ALL


def test_a_pod_that_the_runtime_failed_to_load_keeps_its_cpus(node, runtime):
    node.start()
    db = runtime.run("db", "Guaranteed", 2)
    del runtime.pods[db.pod.id]
    runtime.restart()
    assert not cpus(runtime.run("next", "Guaranteed", 2)) & cpus(db)


@pytest.fixture
def abandoned(node, runtime):
    """The runtime stopped between its creation and its start, so the kubelet makes another."""
    node.start()
    runtime.run("web")
    container = runtime.create(runtime.run_pod("db", "Guaranteed", 2), "app", 2)
    runtime.restart()
    return container


def test_an_abandoned_container_does_not_undo_its_successors_resize(node, runtime, abandoned):
    successor = runtime.start(runtime.create(abandoned.pod, "app", 2))
    runtime.update(successor, 4)
    resized = cpus(successor)
    for restart in (runtime.restart, node.restart, node.restart):
        restart()
        assert (node.held, cpus(successor)) == ({"db": resized}, resized)


@pytest.mark.parametrize("started", ["before", "after"])
def test_an_abandoned_container_does_not_hold_up_handing_back(node, runtime, abandoned, started):
    successor = runtime.create(abandoned.pod, "app", 2)
    if started == "before":
        runtime.start(successor)
    node.restart(undo=True)
    if started == "after":
        runtime.start(successor)
    node.eventually(node.loop.ready)
    assert cpus(successor) == ALL


def test_an_abandoned_init_container_holds_no_cpus_beside_the_rest_of_its_pod(node, runtime, abandoned):
    runtime.stop(runtime.start(runtime.create(abandoned.pod, "app", 2)))
    main = runtime.start(runtime.create(abandoned.pod, "main", 2))
    runtime.restart()
    assert len(cpus(main)) == 2 and node.held == {"db": cpus(main)}


def test_an_abandoned_container_holds_no_cpus_after_its_pod(node, runtime, abandoned):
    node.stop()
    runtime.stop_pod(abandoned.pod)
    abandoned.state = CREATED
    node.start()
    assert not node.held


def test_a_container_that_starts_after_its_successor_was_created_is_taken_in_again(node, runtime):
    node.start()
    pod = runtime.run_pod("web")
    slow = runtime.create(pod)
    runtime.create(pod)
    runtime.start(slow)
    db = runtime.run("db", "Guaranteed", 2)
    node.eventually(lambda: cpus(slow) == ALL - cpus(db))


def test_a_pods_stale_total_ends_no_container_and_costs_no_reconnection(node, runtime):
    node.start()
    pod = runtime.run_pod("db", "Guaranteed", 4)
    grown, crashed = (runtime.start(runtime.create(pod, name, 2)) for name in ("grown", "crashed"))
    runtime.update(grown, 3)
    runtime.stop(crashed)
    starting = runtime.create(pod, "crashed", 2)
    assert not node.tick() and runtime.connections == 1
    node.restart()
    assert node.held == {"db": cpus(grown) | cpus(starting)}


def test_handing_back_does_not_wait_for_a_container_whose_pod_ended_before_it_started(node, runtime):
    node.start()
    runtime.run("db", "Guaranteed", 2)
    never = runtime.create(runtime.run_pod("job"))
    runtime.restart()
    node.restart(undo=True)
    runtime.stop(never, told=False)
    runtime.stop_pod(never.pod)
    node.eventually(node.loop.ready)


def test_a_container_that_started_unreported_gets_the_update_that_it_lost(node, runtime):
    node.start()
    web = runtime.create(runtime.run_pod("web"))
    db = runtime.run("db", "Guaranteed", 2)
    runtime.start(web, told=False)
    node.eventually(lambda: cpus(web) == ALL - cpus(db))


def test_a_new_pod_gets_the_cpus_of_one_that_ended_unreported_a_moment_ago(node, runtime):
    node.start()
    old = runtime.run("old", "Guaranteed", 8)
    runtime.restart()
    runtime.stop_pod(old.pod)
    assert cpus(runtime.run("new", "Guaranteed", 8)) == cpus(old) and list(node.held) == ["new"]


def test_a_late_stop_of_an_old_sandbox_keeps_the_pods_cpus_until_the_new_one_stops(node, runtime):
    node.start()
    runtime.stop(old := runtime.run("db", "Guaranteed", 2))
    new = runtime.start(runtime.create(runtime.run_pod("db", "Guaranteed", 2, uid=old.pod.uid), "app", 2))
    node.restart()
    runtime.stop(new)
    runtime.stop_pod(old.pod)
    assert node.held == {"db": cpus(new)}
    runtime.stop_pod(new.pod)
    assert not node.held
