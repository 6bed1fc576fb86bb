"""Each reconnection lets containers start unseen, so the keeper asks for one only when something is really amiss."""

from types import SimpleNamespace

import pytest

from numaward.daemon.enforcer import handler as enforcer
from numaward.daemon.enforcer import loop as keeper
from numaward.daemon.enforcer.loop import Keeper
from tests.support.enforcing import ALL, cpus


@pytest.fixture
def look(node, monkeypatch):
    """Starts the node. The keeper then looks only when told, that many seconds on, and says if it would reconnect."""
    real_look, clock, asked = Keeper._look, [0.0], []
    monkeypatch.setattr(keeper, "SECOND_LOOK_SECONDS", 3.0)
    monkeypatch.setattr(Keeper, "_run", lambda self: self._session.start())
    monkeypatch.setattr(keeper, "time", SimpleNamespace(monotonic=lambda: clock[0]))
    node.start().keeper._session.resynchronize = lambda: asked.append(True)

    def look(after=3.0):
        clock[0] += after
        asked.clear()
        real_look(node.keeper)
        return bool(asked)

    return look


def test_two_updates_in_flight_are_not_drift(node, runtime, look):
    web = runtime.run("web")
    for name in ("first", "second"):
        db = runtime.run(name, "Guaranteed", 2)
        runtime.disturb(web, str(ALL))
        assert not look() and node.metric("enforcement_drifted_containers") == {(): 0}
        runtime.remove_pod(db.pod)


def test_a_runtime_that_is_working_through_its_updates_is_left_to_finish(runtime, look):
    shared = [runtime.run(f"web{number}") for number in range(3)]
    pool = ALL - cpus(runtime.run("db", "Guaranteed", 2))
    for each in shared:
        runtime.disturb(each, str(ALL))
    assert not look()
    for each in shared[:2]:
        runtime.disturb(each, str(pool))
        assert not look()
    assert look()


def test_looks_in_quick_succession_prove_nothing(runtime, look):
    runtime.disturb(runtime.run("db", "Guaranteed", 2), str(ALL))
    assert [look(), look(after=0.25), look()] == [False, False, True]


def test_a_changing_pool_does_not_hide_the_drift_of_a_pinned_container(runtime, look):
    runtime.disturb(runtime.run("db", "Guaranteed", 2), str(ALL))
    assert not look()
    runtime.run("other", "Guaranteed", 2)
    assert look()


@pytest.mark.parametrize("fault", ["lost update", "drift"])
@pytest.mark.parametrize("then", ["a call", "quiet"])
def test_on_a_busy_node_a_repair_waits_for_a_reply_to_carry_it(node, runtime, look, monkeypatch, fault, then):
    monkeypatch.setattr(enforcer, "QUIET_SECONDS", 3600)
    web = runtime.create(runtime.run_pod("web")) if fault == "lost update" else runtime.run("web")
    pool = ALL - cpus(runtime.run("db", "Guaranteed", 2))
    runtime.start(web) if fault == "lost update" else runtime.disturb(web, str(ALL))
    assert not any([look(), look(), look()]) and cpus(web) == ALL
    if then == "a call":
        runtime.run("another")
        assert cpus(web) == pool
    monkeypatch.setattr(enforcer, "QUIET_SECONDS", 0)
    assert look() == (then == "quiet")


@pytest.mark.usefixtures("look")
def test_on_a_busy_node_a_new_pool_waits_for_a_reply_to_carry_it(node, runtime, monkeypatch):
    web, job = runtime.run("web"), runtime.run("job", "Guaranteed", 2)
    runtime.restart()
    runtime.stop(job, told=False)
    runtime.stop_pod(job.pod)
    node.keeper._enforcer.sweep()
    assert node.keeper._enforcer.outdated()
    monkeypatch.setattr(enforcer, "QUIET_SECONDS", 3600)
    assert not node.keeper._enforcer.outdated() and cpus(web) != ALL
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
    node.start().keeper._enforcer.connected(runtime_name)
    assert ("can deadlock" in caplog.text) == warned


@pytest.mark.usefixtures("look")
def test_a_new_pod_gets_the_cpus_of_one_that_ended_untold_before_the_keeper_has_looked(node, runtime):
    old = runtime.run("old", "Guaranteed", 8)
    runtime.restart()
    runtime.stop_pod(old.pod)
    assert cpus(runtime.run("new", "Guaranteed", 8)) == cpus(old) and list(node.held) == ["new"]
