"""Enforcement's own thread: it connects once that is allowed, reads the cgroups when due, and publishes the status."""

import logging
import math
import threading
import time
from collections.abc import Callable, Iterator

from numaward.daemon.allocator.allocator import Allocator
from numaward.daemon.enforcer.handler import LEDGER_TIMEOUT_SECONDS, Enforcer
from numaward.daemon.enforcer.settings import EnforcementSettings
from numaward.daemon.metrics import catalogue as families
from numaward.daemon.metrics.catalogue import Series
from numaward.daemon.metrics.own import AgentMetrics
from numaward.daemon.nri.session import ERROR_SOURCE, Session
from numaward.enforcement.booking import held_by_nri
from numaward.enforcement.reporting import obstacle_of, overlaps, warnings
from numaward.enforcement.tracker import QUIET_SECONDS, Signal, Sync, Tracker, needs_synchronize
from numaward.host.root import Root
from numaward.host.root_watch import watched
from numaward.model.machine import Machine
from numaward.state.published import Enforcement

TICK_SECONDS = 0.25
ENDED_PODS_SECONDS = 3.0  # between looks for pods whose end the runtime does not report
RECONNECT_SECONDS = 3.0  # a gap this short is not reported
STALL_SECONDS = 60.0
_RETRY_SECONDS = 3.0

log = logging.getLogger(__name__)


class ReconcileLoop:
    def __init__(
        self,
        root: Root,
        machine: Callable[[], Machine],
        allocator: Allocator,
        settings: EnforcementSettings,
        metrics: AgentMetrics,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self._machine, self._allocator, self._settings = machine, allocator, settings
        self._metrics, self._clock = metrics, clock
        metrics.expect_errors(ERROR_SOURCE)
        self.enforcer = Enforcer(watched(root), machine, allocator, settings, clock)
        self.session = Session(settings.socket, self.enforcer, metrics.observe_nri_call, metrics.count_error)
        self._thread = threading.Thread(target=self._run, name="enforcement", daemon=True)
        self._stopped = threading.Event()
        self._ticked_at = self._acted_at = clock()
        self._ended_pods_at = -math.inf
        self._reviewed: tuple[object, ...] = ()
        self._published = Tracker()  # stands in during a short reconnection

    def start(self) -> None:
        self._ticked_at = self._acted_at = self._clock()
        self._thread.start()

    def stop(self) -> None:
        """Disconnects, and leaves the containers as they are."""
        self._stopped.set()
        if self._thread.is_alive():
            self._thread.join(LEDGER_TIMEOUT_SECONDS)
        self.session.stop()

    def advancing(self) -> bool:
        return self.session.advancing() and self._clock() - self._ticked_at < STALL_SECONDS

    def ready(self) -> bool:
        """False only while CPUs are still being handed back. Beside a static kubelet or without NRI, there are none."""
        state, tracker = self._allocator.state, self.enforcer.tracker
        if not self._settings.undo:
            return True
        if held_by_nri(state) or state.ledger_problem:
            return False
        applied = tracker.sync is not Sync.NONE and tracker.drift.all_applied
        return applied or state.static_kubelet or not self._settings.socket.exists()

    def series(self) -> Iterator[Series]:
        tracker = self._published
        unaligned = {each.key: obstacle for each in tracker.active if (obstacle := obstacle_of(each))}
        overlapping = {each.key: len(cpus) for each, cpus in overlaps(tracker.active, self._machine())}
        yield Series.of(families.ENFORCING, [((), int(tracker.sync is not Sync.NONE and self.session.connected))])
        yield Series.of(families.DRIFT, [((), tracker.drift.count)])
        yield Series.of(families.UNALIGNED, [((*key, str(obstacle)), 1) for key, obstacle in unaligned.items()])
        yield Series.of(families.OVERLAP, overlapping.items())

    def tick(self) -> bool:
        """Does whatever is due. True if that was to ask for a reconnection."""
        enforcer, now, connected = self.enforcer, self._clock(), self.session.connected
        if self._allocator.state.enforcement_blocker:
            enforcer.apply(Signal.TICK)
        else:
            self.session.start()
        if enforcer.tracker.sync is not Sync.NONE:
            self._acted_at = now
            if now >= self._ended_pods_at:
                self._ended_pods_at = now + ENDED_PODS_SECONDS
                enforcer.find_ended_pods()
            if now >= enforcer.tracker.drift.read_at:
                enforcer.check_cgroups()
        tracker, inputs = enforcer.tracker, enforcer.inputs()
        bar, quiet = inputs.ledger.enforcement_blocker, now >= tracker.replied_at + QUIET_SECONDS
        reconnecting = now - self._acted_at < RECONNECT_SECONDS and not (bar and self.session.started)
        self._ticked_at = now
        seen = (tracker, inputs.ledger, inputs.machine, bar, quiet, connected, reconnecting)
        if seen == self._reviewed:
            return False
        self._reviewed = seen
        if tracker.sync is not Sync.NONE or not reconnecting:
            self._published = Tracker() if tracker.sync is Sync.NONE else tracker
            self._allocator.set_enforcement(self._status(bar, inputs.machine))
        if reconnect := connected and needs_synchronize(tracker, inputs):
            self.session.resynchronize()
        return reconnect

    def _run(self) -> None:
        while not self._stopped.is_set():
            try:
                self.tick()
            except Exception:
                log.exception("could not review enforcement")
                self._metrics.count_error(ERROR_SOURCE)
                self._stopped.wait(_RETRY_SECONDS)
            self._stopped.wait(TICK_SECONDS)

    def _status(self, bar: str | None, machine: Machine) -> Enforcement:
        settings = self._settings
        if bar:
            return Enforcement(warnings=(f"Nothing is enforced: {bar}.",))
        if self._published.sync is Sync.NONE:
            problem = f"Nothing is enforced for now: the agent is not connected to NRI at {settings.socket}."
            return Enforcement(warnings=(problem,))
        found = warnings(self._published.active, machine, undo=settings.undo)
        return Enforcement(not settings.undo, settings.refuse_unaligned, tuple(found))
