import contextlib
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import pytest

from numaward.daemon import monitor as module
from numaward.daemon.monitor import Monitor
from numaward.host.root import DirectoryRoot
from numaward.model.errors import FailedPrecondition
from numaward.model.thresholds import Thresholds
from numaward.sampling.collector import Collector
from numaward.sampling.node import read_node
from tests.support.agent import running_agent, wait_until
from tests.support.cgroups import real_cgroup
from tests.support.commands import refusal
from tests.support.nodes import CAPTURES, Node, Scrape
from tests.support.prometheus import lint

LIVE = DirectoryRoot(Path("/"))


@contextlib.contextmanager
def monitoring(root, before_state=lambda: None, **options):
    reading = read_node(root)
    monitor = Monitor(
        root, Collector(root, lambda: reading.machine), lambda: before_state() or reading.state, Thresholds(), **options
    )
    monitor.start()
    try:
        yield monitor
    finally:
        monitor.stop()


def test_a_monitor_whose_rounds_stop_is_no_longer_advancing(monkeypatch):
    with monitoring(Node().root()) as monitor:
        assert monitor.advancing()
    monkeypatch.setattr(module, "time", SimpleNamespace(monotonic=lambda: time.monotonic() + 3000))
    assert not monitor.advancing()


def test_a_failed_round_withdraws_the_findings_and_the_next_goes_on():
    broken, errors, results = threading.Event(), [], []

    def placement():
        return 1 / 0 if broken.is_set() else None

    with monitoring(Node().root(), placement, interval=0.02, on_error=errors.append, on_diagnosis=results.append) as m:
        assert results[0].window_seconds is None
        broken.set()
        assert wait_until(lambda: errors)[0] == "diagnosis"
        assert m.latest is None
        broken.clear()
        wait_until(lambda: m.latest)


def test_callers_share_a_fresh_window_and_a_stop_ends_it():
    with monitoring(LIVE) as monitor, ThreadPoolExecutor(3) as pool:
        first, second, third = pool.map(monitor.fresh, [1, 1, 1])
        assert first is second is third
        assert first.window_seconds >= 0.99
        assert monitor.fresh(0.05).window_seconds < first.window_seconds
        waiting = pool.submit(monitor.fresh, 600)
        monitor.stop()
        with pytest.raises(FailedPrecondition, match="stopping"):
            waiting.result()


@pytest.mark.slow
def test_the_agent_exports_a_real_fault_and_keeps_it_in_its_history():
    with real_cgroup() as group:
        group.limit(0.02).run()
        with running_agent("--diagnose-interval", "3s", root=Path("/")) as agent:

            def with_finding():
                found = Scrape(agent.get("/metrics"))
                return found.select("cgroup_findings", cgroup=group.path, rule="limit-too-low") and found

            first = Scrape(agent.get("/metrics")).value("cgroup_threads_waiting_seconds_total", cgroup=group.path)
            found = wait_until(with_finding)
            assert found.value("cgroup_threads_waiting_seconds_total", cgroup=group.path) > first + 1
            assert found.value("collection_errors_total", source="diagnosis") == 0
            assert lint(agent.get("/metrics").encode()) == ""
            assert agent.get("/healthz")
            assert agent.stop() == 0
            assert (agent.state_dir / "history.json.gz").exists()


@pytest.mark.slow
def test_thresholds_reach_the_agents_rules():
    def rules(*options):
        with running_agent(*options, root=CAPTURES / "v2-systemd-t1.tar.xz") as agent:
            return Scrape(agent.get("/metrics")).by("rule", "findings", pod="index-cache", container="cache")

    assert rules() == {"remote-memory": 1}
    assert rules("--threshold", "min_memory_bytes=1e9") == {}


@pytest.mark.parametrize(
    ("option", "value", "cause"),
    [("--threshold", "wait_ration=0.5", "did you mean wait_ratio"), ("--diagnose-interval", "2h", "from 1s to 1h")],
)
@pytest.mark.slow
def test_a_bad_setting_is_refused_before_the_start(tmp_path, option, value, cause):
    places = "--socket", tmp_path / "s", "--state-dir", tmp_path, "--metrics-address", "127.0.0.1:0"
    assert cause in refusal("serve", *places, option, value)
