import contextlib
import queue
import threading
import time

import psutil
import pytest

from numaward.daemon.machine_watch import MachineWatcher, Pace
from numaward.host.nvml.client import GpuReport, Nvml
from numaward.host.root import MemoryRoot
from numaward.host.topology import CPU_FOLDER
from tests.support import nvml
from tests.support.machines import machine_tree

driver = nvml.driver

PATIENCE = 30
QUICK = Pace(poll=0.02, rescan=0.05, debounce=0.01)


class Watch:
    """A watcher on files that the test can change."""

    def __init__(self, pace=QUICK, live=False, on_change=None):
        self.files, links = machine_tree()
        self.files |= nvml.pci_device("0000:3b:00.0", 0)
        root = MemoryRoot(self.files, links)
        root.live = live
        self.changes, self.errors = queue.Queue(), queue.Queue()
        self.watcher = MachineWatcher(root, on_change or self.changes.put, self.errors.put, pace)


@contextlib.contextmanager
def watching(**options):
    watch = Watch(**options)
    watch.watcher.start()
    try:
        yield watch
    finally:
        watch.watcher.stop()


def wait_until(condition):
    give_up = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < give_up
        time.sleep(0.01)


def test_the_machine_is_there_before_the_start_and_without_nvml(driver):
    watcher = Watch(live=True).watcher
    assert (str(watcher.machine.online_cpus), driver.callers()) == ("0-15", [])
    watcher.stop()


def test_the_timer_reports_a_change_once_and_a_stored_root_never_asks_nvml(driver):
    with watching() as watch:
        watch.files[f"{CPU_FOLDER}/isolated"] = "3\n"
        assert str(watch.changes.get(timeout=PATIENCE).isolated_cpus) == "3"
        time.sleep(0.2)
    assert (watch.changes.empty(), watch.errors.empty(), driver.callers()) == (True, True, [])


def test_an_offline_cpu_is_noticed_without_an_event_or_the_timer():
    with watching(pace=Pace(poll=0.02, debounce=0.01)) as watch:
        watch.files[f"{CPU_FOLDER}/online"] = "0-14\n"
        assert watch.changes.get(timeout=PATIENCE) is watch.watcher.machine
        assert str(watch.watcher.machine.offline_cpus) == "15"


def test_an_unreadable_machine_leaves_the_last_one():
    with watching() as watch:
        watch.files.update({path: "0\n" if "/cpu/cpu" in path else "" for path in watch.files if "online" in path})
        assert watch.errors.get(timeout=PATIENCE) == "topology"
        assert str(watch.watcher.machine.online_cpus) == "0-15"


def test_a_listener_that_failed_is_told_again():
    told = []

    def fail_once(machine):
        told.append(machine)
        if len(told) == 1:
            raise RuntimeError

    with watching(on_change=fail_once) as watch:
        watch.files[f"{CPU_FOLDER}/isolated"] = "3\n"
        wait_until(lambda: len(told) == 2)
    assert (told[0], watch.errors.get_nowait()) == (told[1], "topology")


def test_a_stuck_loop_stops_advancing():
    release = threading.Event()
    with watching(pace=Pace(poll=0.02, debounce=0, stall=0.3), on_change=lambda machine: release.wait()) as watch:
        watch.files[f"{CPU_FOLDER}/online"] = "0-14\n"
        wait_until(lambda: not watch.watcher.advancing())
        release.set()
        wait_until(watch.watcher.advancing)


def test_a_hung_driver_holds_up_neither_changes_nor_health_nor_the_stop(driver):
    driver.fail_with("hang-at-init")
    with watching(live=True, pace=Pace(poll=0.02, debounce=0, stall=0.5, nvml_deadline=600)) as watch:
        wait_until(driver.callers)
        time.sleep(0.6)
        watch.files[f"{CPU_FOLDER}/online"] = "0-14\n"
        assert str(watch.changes.get(timeout=PATIENCE).offline_cpus) == "15"
        wait_until(watch.watcher.advancing)
    (child,) = driver.callers()
    assert not psutil.pid_exists(child)
    assert watch.errors.empty()


def test_a_lost_gpu_is_counted_logged_once_and_keeps_its_uuid(driver, caplog):
    with watching(live=True) as watch:
        assert watch.changes.get(timeout=PATIENCE).devices[0].uuid == "GPU-one"
        driver.fail_with("lost")
        assert [watch.errors.get(timeout=PATIENCE) for _ in range(2)] == ["nvml", "nvml"]
        assert [gpu.uuid for gpu in watch.watcher.machine.devices] == ["GPU-one", "GPU-zero", "GPU-two"]
    assert caplog.messages == ["nvml: GPU 1: GPU is lost"]


@pytest.mark.parametrize("asked_for", ["utility", ""])
def test_nvml_that_was_asked_for_and_is_missing_gives_a_warning(monkeypatch, caplog, asked_for):
    answers = []
    monkeypatch.setenv("NVIDIA_DRIVER_CAPABILITIES", asked_for)
    monkeypatch.setattr(Nvml, "ask", lambda self: answers.append(1) or GpuReport())
    with watching(live=True) as watch:
        wait_until(lambda: len(answers) > 2)
    assert (len(watch.watcher.warnings), caplog.text.count("NVML did not load")) == (bool(asked_for),) * 2
