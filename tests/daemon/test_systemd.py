import contextlib
import os
import socket
import threading

import pytest

from numaward.daemon.process import supervised
from tests.support.agent import PATIENCE, prepared_agent


@contextlib.contextmanager
def manager(address):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as listener:
        listener.bind(address.replace("@", "\0"))
        listener.settimeout(PATIENCE)
        yield listener


def waiting(listener):
    listener.setblocking(False)
    messages = []
    with contextlib.suppress(BlockingIOError):
        while True:
            messages.append(listener.recv(100))
    listener.settimeout(PATIENCE)
    return messages


@pytest.fixture
def address(request):
    return f"@numaward-test-{os.getpid()}-{request.node.name[-40:]}"


def test_serve_is_ready_when_it_says_so_and_announces_its_end():
    with prepared_agent() as agent, manager(path := str(agent.folder / "notify")) as systemd:
        agent.env |= {"NOTIFY_SOCKET": path, "WATCHDOG_USEC": "2000000"}
        agent.start()
        assert systemd.recv(100) == b"READY=1"
        assert agent.client().status().version
        assert systemd.recv(100) == b"WATCHDOG=1"
        waiting(systemd)
        assert agent.stop() == 0
        assert b"STOPPING=1" in waiting(systemd)


def test_a_start_that_fails_is_never_ready():
    with prepared_agent("--diagnose-interval=0") as agent, manager(path := str(agent.folder / "notify")) as systemd:
        agent.env["NOTIFY_SOCKET"] = path
        with pytest.raises(AssertionError, match="ended with 2"):
            agent.start()
        assert waiting(systemd) == []


def test_the_watchdog_starves_while_the_agent_is_unhealthy(address):
    well, asked = threading.Event(), threading.Semaphore(0)

    def healthy():
        asked.release()
        return well.is_set()

    with manager(address) as systemd, supervised(healthy, {"NOTIFY_SOCKET": address, "WATCHDOG_USEC": "100000"}):
        assert all(asked.acquire(timeout=PATIENCE) for _ in range(3))
        assert waiting(systemd) == [b"READY=1"]
        well.set()
        assert systemd.recv(100) == b"WATCHDOG=1"


@pytest.mark.parametrize("watchdog", [{}, {"WATCHDOG_USEC": "soon"}, {"WATCHDOG_USEC": "1", "WATCHDOG_PID": "0"}])
def test_a_watchdog_that_is_not_ours_is_not_fed(address, watchdog):
    before = set(threading.enumerate())
    with manager(address) as systemd:
        with supervised(lambda: True, {"NOTIFY_SOCKET": address} | watchdog):
            assert set(threading.enumerate()) <= before
        assert waiting(systemd) == [b"READY=1", b"STOPPING=1"]


def test_a_manager_that_has_gone_costs_only_a_warning(address, caplog):
    with supervised(lambda: True, {"NOTIFY_SOCKET": address}):
        assert "cannot tell systemd READY=1" in caplog.text
