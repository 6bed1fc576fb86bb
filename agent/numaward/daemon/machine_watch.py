"""Keeps the daemon's picture of the machine current.

One thread reads sysfs again after hot-plug events and on a timer. Another asks NVML after each reading, so that a
hung driver delays nothing but the GPUs' details.
"""

import logging
import os
import selectors
import socket
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass

from numaward.host import hotplug
from numaward.host.nvml.client import DEADLINE_SECONDS, GpuReport, Nvml
from numaward.host.nvml.facts import GpuFacts, with_gpus
from numaward.host.pci import NVIDIA
from numaward.host.root import Root
from numaward.host.snapshot import stored_gpus
from numaward.host.topology import CPU_FOLDER, read_machine
from numaward.model.errors import InputError
from numaward.model.machine import DeviceKind, Machine

_JOIN_SECONDS = 2.0
_NO_NVML = (
    "the machine has an NVIDIA GPU, but NVML did not load or shows no GPU, so UUIDs, NVLinks and MIG devices are "
    "unknown; check the driver, and the chart's nvidia.runtimeClassName, or nvidia.driverDir on GKE"
)

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Pace:
    """The watcher's intervals and timeouts, in seconds."""

    poll: float = 5.0  # between looks at `cpu/online` alone, which must be noticed soon even without events
    rescan: float = 300.0
    debounce: float = 1.0  # from an event to the reading; a device is not always set up when its event arrives
    nvml_deadline: float = DEADLINE_SECONDS
    stall: float = 60.0


_USUAL_PACE = Pace()


class MachineWatcher:
    """Calls `on_change` with each new machine, one call at a time, and `on_error` with "topology" or "nvml"."""

    def __init__(
        self,
        root: Root,
        on_change: Callable[[Machine], None],
        on_error: Callable[[str], None],
        pace: Pace = _USUAL_PACE,
    ) -> None:
        self._root, self._on_change, self._on_error, self._pace = root, on_change, on_error, pace
        self._online_text = self._read_online()
        self._from_sysfs = read_machine(root)
        self.gpus: tuple[GpuFacts, ...] = stored_gpus(root).gpus
        self.machine = self._announced = with_gpus(self._from_sysfs, self.gpus)
        self._nvml = Nvml(pace.nvml_deadline)
        self._last_problem: dict[str, str] = {}
        self.warnings: tuple[str, ...] = ()
        self._heartbeat = time.monotonic()
        self._publishing = threading.Lock()
        self._stopping, self._nvml_wanted = threading.Event(), threading.Event()
        self._threads: list[threading.Thread] = []
        self._waker: socket.socket | None = None  # closed to wake the sysfs thread

    def start(self) -> None:
        self._heartbeat = time.monotonic()
        self._waker, woken = socket.socketpair()
        events = hotplug.listen() if self._root.live else None
        self._threads = [threading.Thread(target=self._watch_sysfs, args=(woken, events), name="topology", daemon=True)]
        if self._root.live:
            self._nvml_wanted.set()
            self._threads.append(threading.Thread(target=self._watch_gpus, name="nvml", daemon=True))
        for thread in self._threads:
            thread.start()

    def stop(self) -> None:
        self._stopping.set()
        self._nvml_wanted.set()
        if self._waker:
            self._waker.close()
        give_up = time.monotonic() + _JOIN_SECONDS
        for thread in self._threads:
            while thread.is_alive() and time.monotonic() < give_up:
                self._nvml.cancel()  # repeated, since a child may have been just about to start
                thread.join(0.05)

    def advancing(self) -> bool:
        return time.monotonic() - self._heartbeat < self._pace.stall

    def _watch_sysfs(self, woken: socket.socket, events: hotplug.HotplugEvents | None) -> None:
        with woken, selectors.DefaultSelector() as selector:
            selector.register(woken, selectors.EVENT_READ)
            if events:
                selector.register(events, selectors.EVENT_READ)
            due = time.monotonic() + self._pace.rescan
            while True:
                ready = selector.select(min(self._pace.poll, due - time.monotonic()))
                if self._stopping.is_set():
                    return
                now = self._heartbeat = time.monotonic()
                if (ready and events and events.take()) or self._read_online() != self._online_text:
                    due = min(due, now + self._pace.debounce)
                if now >= due:
                    due = now + (self._pace.rescan if self._rescan() else self._pace.poll)

    def _read_online(self) -> str | None:
        return self._root.read(f"{CPU_FOLDER}/online")

    def _rescan(self) -> bool:
        self._online_text = self._read_online()
        try:
            self._from_sysfs = read_machine(self._root)
        except InputError as error:
            self._report_problem("topology", str(error))
            return False
        self._nvml_wanted.set()
        return self._publish()

    def _watch_gpus(self) -> None:
        while self._nvml_wanted.wait():
            self._nvml_wanted.clear()
            report = GpuReport() if self._stopping.is_set() else self._nvml.ask()
            if self._stopping.is_set():
                return
            missing = not report.gpus and self._expects_gpus()
            self.warnings = (_NO_NVML,) if missing else ()
            if missing and not report.problems:
                self.gpus = ()
                self._report_problem("nvml", _NO_NVML)
            elif report.problems:
                self.gpus = (*self._still_plugged_in(unless_in=report), *report.gpus)
                self._report_problem("nvml", "; ".join(report.problems))
            else:
                self.gpus = report.gpus
                self._last_problem.pop("nvml", None)
            self._publish()

    def _expects_gpus(self) -> bool:
        """Whether sysfs shows an NVIDIA GPU, and the container was set up to have NVML."""
        present = any(each.kind is DeviceKind.GPU and each.vendor_id == NVIDIA for each in self._from_sysfs.devices)
        return present and bool(os.environ.get("NVIDIA_DRIVER_CAPABILITIES"))

    def _still_plugged_in(self, unless_in: GpuReport) -> list[GpuFacts]:
        """The known GPUs that sysfs has and the report lacks. They keep their facts while the driver fails."""
        silent = {device.address for device in self._from_sysfs.devices} - {gpu.address for gpu in unless_in.gpus}
        return [gpu for gpu in self.gpus if gpu.address in silent]

    def _publish(self) -> bool:
        with self._publishing:
            machine = with_gpus(self._from_sysfs, self.gpus)
            if machine != self.machine:
                self.machine = machine
            try:
                if machine != self._announced:
                    self._on_change(self.machine)
            except Exception as error:  # the watch must outlive its listener's fault, and tells it again later
                self._report_problem("topology", f"the new topology could not be applied: {error!r}")
                return False
            self._announced = self.machine
            self._last_problem.pop("topology", None)
            return True

    def _report_problem(self, source: str, problem: str) -> None:
        """Count a problem each time, but log it only when it is new."""
        if self._last_problem.get(source) != problem:
            self._last_problem[source] = problem
            _log.warning("%s: %s", source, problem)
        self._on_error(source)
