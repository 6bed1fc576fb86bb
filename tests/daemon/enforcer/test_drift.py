"""A reconnection can hold up the node, so the agent asks for one only for what no reply has carried."""

import pytest

from numaward.enforcement.drift import READ_SECONDS, SETTLE_SECONDS
from numaward.enforcement.tracker import QUIET_SECONDS
from tests.support.enforcing import ALL, cpus


@pytest.fixture
def drifted(node):
    """Starts the node. Gives a function that reads the cgroups some seconds later, and counts the drifted ones."""
    node.start()

    def read(after=SETTLE_SECONDS):
        node.now += after
        node.loop.enforcer.check_cgroups()
        return node.loop.enforcer.tracker.drift.count

    return read


def test_two_updates_in_flight_are_not_drift(runtime, drifted):
    web = runtime.run("web")
    for name in ("first", "second"):
        db = runtime.run(name, "Guaranteed", 2)
        runtime.disturb(web, str(ALL))
        assert drifted() == 0
        runtime.remove_pod(db.pod)


def test_a_runtime_that_is_working_through_its_updates_is_left_to_finish(runtime, drifted):
    shared = [runtime.run(f"web{number}") for number in range(3)]
    pool = ALL - cpus(runtime.run("db", "Guaranteed", 2))
    for each in shared:
        runtime.disturb(each, str(ALL))
    assert drifted() == 0
    for each in shared[:2]:
        runtime.disturb(each, str(pool))
        assert drifted() == 0
    assert drifted() == 1


def test_readings_in_quick_succession_prove_nothing(runtime, drifted):
    runtime.disturb(runtime.run("db", "Guaranteed", 2), str(ALL))
    assert [drifted(), drifted(after=0.25), drifted()] == [0, 0, 1]


def test_a_changing_pool_does_not_hide_the_drift_of_a_pinned_container(runtime, drifted):
    runtime.disturb(runtime.run("db", "Guaranteed", 2), str(ALL))
    assert drifted() == 0
    runtime.run("other", "Guaranteed", 2)
    assert drifted() == 1


def test_drift_is_counted_and_repaired(node, runtime):
    node.start()
    db = runtime.run("db", "Guaranteed", 2)
    pinned = cpus(db)
    runtime.disturb(db, "0-15")
    assert not any([node.tick(READ_SECONDS), node.tick(SETTLE_SECONDS)])
    assert node.metric("enforcement_drifted_containers") == {(): 1}
    assert node.tick(QUIET_SECONDS) and not node.tick()
    assert (cpus(db), node.metric("enforcement_drifted_containers")) == (pinned, {(): 0})


@pytest.mark.parametrize("quota", [150_000, 400_000])
def test_a_quota_that_something_else_wrote_is_drift_and_not_a_resize(node, runtime, quota):
    runtime.name = "containerd"
    node.start()
    db = runtime.run("db", "Guaranteed", 2)
    pinned, held = db.cgroup, node.held
    runtime.disturb(db, str(pinned.cpus), quota=quota)
    assert [node.tick(seconds) for seconds in (READ_SECONDS, SETTLE_SECONDS, QUIET_SECONDS)] == [False, False, True]
    assert (db.cgroup, node.held) == (pinned, held)


@pytest.mark.parametrize(("limit", "quota"), [(0.125, 13_000), (1.995, 200_000)])
def test_a_quota_that_systemd_rounded_up_is_not_a_resize(node, runtime, limit, quota):
    node.start()
    web = runtime.run("web", "Guaranteed", limit)
    spec = web.spec
    runtime.disturb(web, str(ALL), quota=quota)
    node.restart()
    assert (web.spec, node.held) == (spec, {})


def test_drift_that_keeps_coming_back_is_repaired_less_and_less_often(node, runtime):
    node.start()
    db = runtime.run("db", "Guaranteed", 2)
    for _ in range(3600 // 3):
        runtime.disturb(db, "0-15")
        node.tick(3)
    assert 5 <= runtime.connections <= 15


@pytest.mark.parametrize("fault", ["lost update", "drift"])
@pytest.mark.parametrize("then", ["a call", "quiet"])
def test_on_a_busy_node_a_repair_waits_for_a_reply_to_carry_it(node, runtime, fault, then):
    node.start()
    web = runtime.create(runtime.run_pod("web")) if fault == "lost update" else runtime.run("web")
    pool = ALL - cpus(runtime.run("db", "Guaranteed", 2))
    runtime.start(web) if fault == "lost update" else runtime.disturb(web, str(ALL))
    assert not any(node.tick(seconds) for seconds in (READ_SECONDS, SETTLE_SECONDS, SETTLE_SECONDS))
    assert cpus(web) == ALL
    if then == "a call":
        runtime.run("another")
    assert (node.tick(QUIET_SECONDS), cpus(web)) == (then == "quiet", pool)


def test_on_a_busy_node_a_new_pool_waits_for_a_reply_to_carry_it(node, runtime):
    node.start()
    web, job = runtime.run("web"), runtime.run("job", "Guaranteed", 2)
    runtime.restart()
    runtime.stop(job, told=False)
    runtime.stop_pod(job.pod)
    assert not node.tick(SETTLE_SECONDS) and not node.held and cpus(web) != ALL
    runtime.run("another")
    assert cpus(web) == ALL


@pytest.mark.parametrize(
    ("runtime_name", "warned"),
    [
        ("containerd v1.7.2", True),
        ("containerd 1.7.15~ds1", True),
        ("containerd 1.7.24", False),
        ("cri-o 1.7.2", False),
    ],
)
def test_a_runtime_that_connecting_can_deadlock_is_named(node, caplog, runtime_name, warned):
    node.start().loop.enforcer.connected(runtime_name)
    assert ("can deadlock" in caplog.text) == warned
