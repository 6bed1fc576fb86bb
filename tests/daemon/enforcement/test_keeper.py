"""Each reconnection lets containers start unseen, so the keeper asks for one only when something is really amiss."""

from types import SimpleNamespace

import pytest

from numaward.daemon.enforcement import keeper
from numaward.daemon.enforcement.keeper import Keeper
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


def test_the_runtime_is_asked_once_about_a_pinned_container_without_a_cgroup(runtime, look):
    """Inside a virtual machine it may well be running."""
    runtime.run("web")
    runtime.stop(runtime.run("db", "Guaranteed", 2), told=False)
    assert [look(), look(after=0.25), look(), look(after=3600)] == [False, False, True, False]


def test_an_end_that_is_told_late_costs_no_reconnection(runtime, look):
    runtime.run("web")
    runtime.stop(db := runtime.run("db", "Guaranteed", 2), told=False)
    assert not look()
    runtime.stop(db)
    assert not look()


@pytest.mark.usefixtures("look")
def test_a_new_pod_gets_the_cpus_of_one_that_ended_untold_before_the_keeper_has_looked(node, runtime):
    old = runtime.run("old", "Guaranteed", 8)
    runtime.restart()
    runtime.stop_pod(old.pod)
    assert cpus(runtime.run("new", "Guaranteed", 8)) == cpus(old) and list(node.held) == ["new"]
