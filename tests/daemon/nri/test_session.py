import contextlib
import logging
import random
import socket
import threading
import time

import pytest

from numaward.daemon.nri import plugin as plugin_module
from numaward.daemon.nri import session as session_module
from numaward.daemon.nri.session import Session
from numaward.model.idset import EMPTY, IdSet
from numaward.model.pod import PodRef, Qos
from numaward.model.runtime import ContainerState, CpuUpdate, Reply, RuntimeResources
from tests.support.agent import PATIENCE, wait_until
from tests.support.nri import Refused, running_runtime
from tests.support.nri_wire import Dropped, Link, big_endian, pack

PINNED, SHARED, ALL = IdSet.parse("4-5"), IdSet.parse("0-3,6-7"), IdSet.parse("0-7")
SECRET = "hunter2-in-the-environment"


class Recorder:
    """A handler that notes each call, and answers with the function of that name in `answers`."""

    def __init__(self, **answers):
        self.answers = answers
        self.calls, self.timed, self.errors = [], [], []

    def __getattr__(self, name):
        def call(*arguments):
            self.calls.append((name, *arguments))
            return self.answers.get(name, lambda *_: None if name.endswith("connected") else Reply())(*arguments)

        return call

    def handle(self, event):
        return getattr(self, event.call.name)(event)

    @property
    def names(self):
        return [name for name, *_ in self.calls]

    def last(self, name):
        return next(arguments for called, *arguments in reversed(self.calls) if called == name)


def fail(*_):
    raise RuntimeError("broken")


@pytest.fixture(autouse=True)
def short_pauses(monkeypatch):
    for name, seconds in {"FIRST_RETRY": 0.002, "ABSENT_RETRY": 0.02, "FAULTY_RETRY": 0.05}.items():
        monkeypatch.setattr(session_module, f"{name}_SECONDS", seconds)
    monkeypatch.setattr(session_module, "RESYNCHRONIZE_SECONDS", 0.02)


@contextlib.contextmanager
def attached(runtime, handler, wait=True):
    session = Session(runtime.socket, handler, lambda *call: handler.timed.append(call), handler.errors.append)
    session.start()
    try:
        if wait:
            runtime.wait_synchronized()
        yield session
    finally:
        session.stop()


@contextlib.contextmanager
def plugged(handler, **options):
    with running_runtime(**options) as runtime, attached(runtime, handler) as session:
        yield runtime, session


@contextlib.contextmanager
def bare_socket(handler):
    """Yields the session, and a function that accepts its next connection."""
    with running_runtime(listening=False) as runtime, socket.socket(socket.AF_UNIX) as listener:
        listener.bind(str(runtime.socket))
        listener.listen()
        listener.settimeout(PATIENCE)
        with attached(runtime, handler, wait=False) as session:
            yield session, lambda: contextlib.closing(Link(listener.accept()[0], runtime.violations))


@pytest.mark.parametrize("per_event", [False, True])
@pytest.mark.parametrize("frame_size", [7, 4096])
def test_a_pods_life_reaches_the_handler(per_event, frame_size):
    handler = Recorder()
    with plugged(handler, per_event=per_event, frame_size=frame_size) as (runtime, session):
        assert session.connected
        app = runtime.run("db", "Guaranteed", 2, annotations={"numaward/pin": "true"})
        runtime.update(app, 3, memory=5 << 30)
        runtime.remove_pod(app.pod)
    assert not session.connected
    assert handler.names == ["connected", "synchronize", *(name for name, _ in handler.timed[2:]), "disconnected"]
    assert " ".join(name for name, _ in handler.timed) == (
        "Configure Synchronize RunPodSandbox CreateContainer PostStartContainer UpdateContainer StopContainer"
        " StopPodSandbox RemoveContainer RemovePodSandbox"
    )
    assert handler.last("connected") == ["stand-in 1.0"]
    (started,) = handler.last("PostStartContainer")
    pod, container = started.pod, started.container
    assert (pod.id, pod.ref, pod.qos) == (app.pod.id, PodRef("shop", "db", app.pod.uid), Qos.GUARANTEED)
    assert pod.annotations == {"numaward/pin": "true"}
    assert pod.totals == container.resources == RuntimeResources(2048, 200_000, 100_000, 1 << 30)
    assert (container.id, container.sandbox_id, container.name) == (app.id, pod.id, "app")
    assert container.state is ContainerState.RUNNING
    assert handler.last("UpdateContainer")[0].wanted == RuntimeResources(3072, 300_000, 100_000, 5 << 30)
    assert not handler.errors


def test_answers_are_applied_though_they_take_many_frames():
    handler = Recorder()
    with running_runtime() as runtime:
        others = [runtime.run(f"web-{number}") for number in range(120)]
        handler.answers |= {
            "CreateContainer": lambda new: Reply(
                [CpuUpdate(c.id, SHARED) for c in others],
                CpuUpdate(new.container.id, PINNED, IdSet([1]), lift_quota=True),
            ),
            "UpdateContainer": lambda own: Reply([CpuUpdate(own.container.id, quota=own.wanted.quota // 2)]),
            "StopContainer": lambda *_: Reply([CpuUpdate(c.id, ALL) for c in others]),
        }
        with attached(runtime, handler):
            db = runtime.run("db", "Guaranteed", 2)
            assert (db.cgroup.cpus, db.cgroup.mems, db.cgroup.quota) == (PINNED, IdSet([1]), -1)
            assert {other.cgroup.cpus for other in others} == {SHARED}
            runtime.update(db, memory=2 << 30)
            assert (db.cgroup.cpus, db.cgroup.quota) == (PINNED, 100_000)
            runtime.stop(db)
            assert {other.cgroup.cpus for other in others} == {ALL}


def test_a_split_synchronize_is_delivered_whole():
    handler = Recorder(synchronize=lambda _, containers: Reply([CpuUpdate(c.id, SHARED) for c in containers]))
    with running_runtime(split=2) as runtime:
        running = [runtime.run(f"web-{number}") for number in range(5)]
        with attached(runtime, handler):
            pods, containers = handler.last("synchronize")
    assert handler.names.count("synchronize") == 1
    assert [pod.id for pod in pods] == [c.pod.id for c in running]
    assert [c.id for c in containers] == [c.id for c in running]
    assert {c.cgroup.cpus for c in running} == {SHARED}


def test_a_refusal_fails_the_creation_and_nothing_else():
    def refuse(_):
        return Reply(refusal="no node has 9 CPUs free")

    handler = Recorder(CreateContainer=refuse)
    with plugged(handler) as (runtime, _):
        with pytest.raises(Refused, match="no node has 9 CPUs free"):
            runtime.run("db", "Guaranteed", 9)
        handler.answers["RunPodSandbox"] = refuse
        runtime.run_pod("web")
        assert not handler.errors


@pytest.mark.parametrize(
    ("method", "answer"),
    [
        *((name, fail) for name in ("RunPodSandbox", "CreateContainer", "PostStartContainer", "UpdateContainer")),
        *((name, fail) for name in ("StopContainer", "RemoveContainer", "StopPodSandbox", "RemovePodSandbox")),
        ("CreateContainer", lambda *_: None),
        ("StopContainer", lambda *_: Reply([CpuUpdate(f"{number:064}", SHARED) for number in range(15_000)])),
    ],
)
def test_a_fault_is_an_empty_success_and_then_a_synchronize(method, answer, caplog):
    handler = Recorder(**{method: answer})
    with plugged(handler) as (runtime, _):
        app = runtime.run("db", "Guaranteed", 2, env=[f"PASSWORD={SECRET}"])
        runtime.update(app, 3)
        runtime.remove_pod(app.pod)
        runtime.wait_synchronized(after=1)
    assert app.cgroup.cpus == EMPTY
    assert set(handler.errors) == {"nri"}
    assert caplog.text and SECRET not in caplog.text + repr(handler.calls)


def test_faults_in_connecting_and_in_counting_cost_nothing():
    handler = Recorder(connected=fail, disconnected=fail)
    with running_runtime() as runtime:
        session = Session(runtime.socket, handler, fail, fail)
        session.start()
        runtime.wait_synchronized(after=1)
        session.stop()
    assert handler.names[:4] == ["connected", "synchronize", "disconnected", "connected"]


def test_no_event_is_delivered_until_synchronize_has_worked():
    handler = Recorder(synchronize=fail)
    with plugged(handler) as (runtime, session):
        runtime.run("web")
        assert not session.connected
        assert "RunPodSandbox" not in handler.names
        del handler.answers["synchronize"]
        wait_until(lambda: session.connected)
        assert [container.name for container in handler.last("synchronize")[1]] == ["app"]


def test_a_handler_that_hangs_costs_one_wait_and_is_synchronized_afterwards(monkeypatch):
    freed = threading.Event()

    def hang(event):
        freed.wait(PATIENCE)
        return Reply(adjustment=CpuUpdate(event.container.id, PINNED))

    handler = Recorder(CreateContainer=hang)
    with plugged(handler) as (runtime, session):
        pod = runtime.run_pod("db", "Guaranteed", 2)
        runtime.deadline = 2.0
        db = runtime.create(pod, "app", 2)
        runtime.deadline = PATIENCE
        web = runtime.run("web")
        assert (handler.names[-1], handler.errors, runtime.connections) == ("CreateContainer", ["nri"], 1)
        assert session.advancing()
        monkeypatch.setattr(session_module, "STALLED_SECONDS", 0.9)
        assert not session.advancing()
        freed.set()
        runtime.wait_synchronized(after=1)
        assert handler.names[-4:] == ["CreateContainer", "disconnected", "connected", "synchronize"]
        assert [container.id for container in handler.last("synchronize")[1]] == [db.id, web.id]
        assert db.cgroup.cpus == EMPTY


def test_resynchronizing_repairs_an_update_that_was_lost_at_start():
    handler = Recorder()
    with plugged(handler, lose_updates=True) as (runtime, session):
        slow = runtime.create(runtime.run_pod("slow"))
        shrink = Reply([CpuUpdate(slow.id, SHARED)])
        handler.answers["CreateContainer"] = lambda *_: shrink
        runtime.run("db", "Guaranteed", 2)
        assert (slow.spec.cpus, slow.cgroup.cpus) == (SHARED, EMPTY)
        handler.answers |= {
            "PostStartContainer": lambda *_: session.resynchronize() or Reply(),
            "synchronize": lambda *_: shrink,
        }
        runtime.start(slow)
        runtime.wait_synchronized(after=1)
        assert slow.cgroup.cpus == SHARED
    assert not handler.errors


@pytest.mark.parametrize(("faulty", "pauses"), [(False, [0.1, 0.1, 0.1]), (True, [0.1, 0.2, 0.4])])
def test_reconnections_are_spaced_out_and_ever_more_so_after_faults(monkeypatch, faulty, pauses):
    monkeypatch.setattr(session_module, "RESYNCHRONIZE_SECONDS", 0.1)
    monkeypatch.setattr(session_module, "FAULTY_RETRY_SECONDS", 30)
    handler = Recorder(synchronize=fail) if faulty else Recorder()
    began = time.monotonic()
    with plugged(handler) as (runtime, session):
        wait_until(lambda: session.resynchronize() or runtime.synchronizations > len(pauses))
        assert time.monotonic() - began >= sum(pauses)


def test_it_waits_quietly_for_a_runtime_and_follows_its_restart(caplog):
    caplog.set_level(logging.INFO)
    handler = Recorder()
    with running_runtime(listening=False) as runtime, attached(runtime, handler, wait=False) as session:
        wait_until(lambda: caplog.records)
        time.sleep(0.1)
        assert len(caplog.records) == 1
        assert session.advancing() and not session.connected
        runtime.listen()
        runtime.wait_synchronized()
        web = runtime.run("web")
        runtime.restart()
        assert [container.id for container in handler.last("synchronize")[1]] == [web.id]
    assert not handler.errors
    assert {record.levelname for record in caplog.records} == {"INFO"}


def test_a_socket_that_cannot_be_used_is_named_once(tmp_path, caplog):
    (tmp_path / "file").touch()
    errors = []
    session = Session(tmp_path / "file" / "s", Recorder(), fail, errors.append)
    session.start()
    wait_until(lambda: len(errors) > 2)
    session.stop()
    assert [f"{tmp_path}/file/s: cannot connect" in message for message in caplog.messages] == [True]


def test_calls_that_it_does_not_know_or_cannot_read_fail_no_pod():
    handler = Recorder()
    with plugged(handler) as (runtime, _):
        for method, request in [("Shutdown", {}), ("UpdatePodSandbox", {}), ("StateChange", {1: 13})]:
            assert runtime.link.call(method, request, PATIENCE) == (0, "", b"")
        assert runtime.link.call("Configure", {}, PATIENCE, service="other")[0] == 12
        assert handler.names == ["connected", "synchronize"]
        odd_cpus = {2: {11: {3: {2: {6: "all of them"}}}}}
        assert runtime.link.call("CreateContainer", odd_cpus, PATIENCE) == (0, "", b"")
        runtime.wait_synchronized(after=1)


@pytest.mark.parametrize(
    ("limits", "part"),
    [
        ({}, b"\xff"),
        ({}, {2: {11: {3: {2: {6: "all of them"}}}}}),
        ({"BYTES": 100}, {1: {1: "x" * 100}, 3: True}),
        ({"ITEMS": 3}, {1: [{}, {}, {}], 3: True}),
    ],
)
def test_a_synchronize_that_is_unreadable_or_endless_never_reaches_the_handler(monkeypatch, limits, part):
    for name, limit in limits.items():
        monkeypatch.setattr(plugin_module, f"MAX_SYNCHRONIZE_{name}", limit)
    handler = Recorder()
    with bare_socket(handler) as (_, accept), accept() as link:
        link.call("Configure", {}, PATIENCE)
        link.call("Synchronize", {1: {1: "first"}, 3: True}, PATIENCE)
        with pytest.raises(Dropped):
            link.call("Synchronize", part, PATIENCE)
    assert handler.names == ["connected", "disconnected"]


def test_a_refused_or_silent_registration_is_tried_again(monkeypatch, caplog):
    with bare_socket(Recorder()) as (_, accept):
        with accept() as link:
            link.send(2, 1, 2, pack({1: {1: 3, 2: "bad index"}}))
            assert link.closed.wait(PATIENCE)
        monkeypatch.setattr(session_module, "HANDSHAKE_SECONDS", 0.05)
        with accept() as link:
            assert link.closed.wait(PATIENCE)
    assert "refused the plugin with code 3" in caplog.text
    assert "no Synchronize came" in caplog.text


def test_random_bytes_end_in_a_clean_reconnect(caplog):
    chance = random.Random(6)
    handler = Recorder()
    with bare_socket(handler) as (session, accept):
        for attempt in range(45):
            noise = chance.randbytes(chance.randrange(20, 3000))
            with accept() as link, contextlib.suppress(Dropped):
                if attempt % 2:
                    link.call("Configure", {}, PATIENCE)
                    link.call("Synchronize", {}, PATIENCE)
                match attempt % 3:
                    case 0:
                        link.write(noise)
                    case 1:
                        link.write(big_endian(1, len(noise)) + noise)
                    case 2:
                        link.send(1, 99, 1, noise)
                assert link.closed.wait(PATIENCE)
        with accept() as link:
            link.call("Configure", {}, PATIENCE)
            link.call("Synchronize", {}, PATIENCE)
            assert session.connected and session.advancing()
    assert len(handler.errors) == 45
    assert not [record for record in caplog.records if record.exc_info]
