"""Runs enforcement: connects once that is allowed, checks the cgroups, and reconnects to send what no reply carried."""

from __future__ import annotations

import logging
import math
import threading
import time
from collections.abc import Callable, Iterable, Iterator

from numaward.daemon.allocator.allocator import Allocator
from numaward.daemon.enforcer import reporting
from numaward.daemon.enforcer.cgroups import read_in_force
from numaward.daemon.enforcer.handler import LEDGER_PATIENCE_SECONDS, Enforcer, View
from numaward.daemon.enforcer.settings import EnforcementSettings
from numaward.daemon.metrics import catalogue as families
from numaward.daemon.metrics.catalogue import Series
from numaward.daemon.metrics.own import AgentMetrics
from numaward.daemon.nri.session import ERROR_SOURCE, Session
from numaward.enforcement.booking import held_by_nri
from numaward.enforcement.drift import Suspects
from numaward.enforcement.targets import drifted, target
from numaward.host.root import Root
from numaward.host.root_watch import watched
from numaward.kubernetes.naming.cgroup_tree import read_cgroup_tree
from numaward.model.errors import FailedPrecondition
from numaward.model.machine import Machine
from numaward.model.wording import some
from numaward.state.published import AllocatorState, Enforcement

TICK_SECONDS = 0.25
LOOK_SECONDS = 30.0
SECOND_LOOK_SECONDS = 3.0  # the runtime applies updates after the reply, so one difference is not yet drift
SWEEP_SECONDS = 3.0
LONGEST_REPAIR_SECONDS = 600.0  # something that keeps writing cpusets must not keep the runtime synchronizing
RECONNECT_SECONDS = 3.0  # a gap this short is no news
STALL_SECONDS = 60.0

log = logging.getLogger(__name__)


class Keeper:
    def __init__(
        self,
        root: Root,
        machine: Callable[[], Machine],
        allocator: Allocator,
        settings: EnforcementSettings,
        metrics: AgentMetrics,
    ) -> None:
        self._root = watched(root)
        self._machine = machine
        self._allocator = allocator
        self._settings = settings
        self._metrics = metrics
        metrics.expect_errors(ERROR_SOURCE)
        self._enforcer = Enforcer(root, machine, allocator, settings)
        self._session = Session(settings.socket, self._enforcer, metrics.observe_nri_call, metrics.count_error)
        self._thread = threading.Thread(target=self._run, name="enforcement", daemon=True)
        self._stopped = threading.Event()
        self._session_started = False
        self._ticked_at = time.monotonic()
        self._reviewed: tuple[object, ...] | None = None
        self._acted_at = -math.inf
        self._view = View(acting=False)
        self._container_series: tuple[Series, ...] = ()
        self._look_at = self._repair_at = self._sweep_at = -math.inf
        self._repair_pause = SECOND_LOOK_SECONDS
        self._suspects = Suspects()
        self._starting_since: dict[str, float] = {}  # of those that have a cgroup
        self._drift: int | None = None
        self._all_applied = False

    def start(self) -> None:
        self._ticked_at = self._acted_at = time.monotonic()
        self._thread.start()

    def stop(self) -> None:
        """Containers stay as they are."""
        self._stopped.set()
        if self._thread.is_alive():
            self._thread.join(LEDGER_PATIENCE_SECONDS)
        self._session.stop()

    def advancing(self) -> bool:
        session = not self._session_started or self._session.advancing()
        return session and time.monotonic() - self._ticked_at < STALL_SECONDS

    def ready(self) -> bool:
        """Only handing back is waited for. Where the agent may not act, or there is no NRI, there is nothing to do."""
        if not self._settings.undo:
            return True
        state = self._allocator.state
        if held_by_nri(state) or state.ledger_problem:
            return False
        return self._all_applied or state.static_kubelet or not self._settings.socket.exists()

    def series(self) -> Iterator[Series]:
        yield Series.of(families.ENFORCING, [((), int(self._view.acting and self._session.connected))])
        yield Series.of(families.DRIFT, [((), self._drift)])
        yield from self._container_series

    def _run(self) -> None:
        while not self._stopped.is_set():
            try:
                self._review()
                if self._view.acting and time.monotonic() >= self._look_at:
                    self._look()
                if self._view.acting and time.monotonic() >= self._sweep_at:
                    self._sweep_at = time.monotonic() + SWEEP_SECONDS
                    self._enforcer.sweep()
                self._ticked_at = time.monotonic()
            except FailedPrecondition:
                self._reviewed = None  # the ledger's problem is published, and the next tick tries again
            except Exception:
                log.exception("could not review enforcement")
                self._metrics.count_error(ERROR_SOURCE)
                self._stopped.wait(SECOND_LOOK_SECONDS)
            self._stopped.wait(TICK_SECONDS)

    def _review(self) -> None:
        state, machine, connected = self._allocator.state, self._machine(), self._session.connected
        if self._view.acting:
            self._acted_at = time.monotonic()
        barred = state.enforcement_bar and self._session_started
        reconnecting = not barred and time.monotonic() - self._acted_at < RECONNECT_SECONDS
        changes, quiet = self._enforcer.changes, self._enforcer.quiet
        inputs = (changes, quiet, state.revision, state.enforcement_bar, machine, connected, reconnecting)
        last, self._reviewed = self._reviewed, inputs
        if last == inputs:
            return
        if not self._session_started and not state.enforcement_bar:
            self._session_started = True
            self._session.start()
        if self._settings.undo and state.static_kubelet:
            with self._allocator.amending(LEDGER_PATIENCE_SECONDS) as commit:
                commit((), held_by_nri(self._allocator.state))
        if self._enforcer.outdated() and connected:
            self._session.resynchronize()
        before, self._view = self._view, self._enforcer.view()
        view = self._view
        if not view.acting and reconnecting:
            self._all_applied = False
            return
        if not view.acting:
            self._drift, self._all_applied = None, False
        elif view.doubtful - view.starting or not before.acting:
            self._look_at = min(self._look_at, time.monotonic() + TICK_SECONDS)
        self._container_series = reporting.container_series(view.live, machine)
        self._allocator.set_enforcement(self._status(view, state, machine))

    def _status(self, view: View, state: AllocatorState, machine: Machine) -> Enforcement:
        if state.enforcement_bar:
            return Enforcement(warnings=(f"Nothing is enforced: {state.enforcement_bar}.",))
        if not view.acting:
            problem = f"Nothing is enforced for now: the agent is not connected to NRI at {self._settings.socket}."
            return Enforcement(pins=state.enforcement.pins, warnings=(problem,))
        return Enforcement(
            active=not self._settings.undo,
            refusing=self._settings.refuse_unaligned,
            pins=reporting.pins(view.live, machine),
            warnings=tuple(reporting.warnings(view.live, machine, undo=self._settings.undo)),
        )

    def _look(self) -> None:
        """Compare every started container's cgroup with what it should have."""
        pool_changes = self._enforcer.pool_changes
        view = self._enforcer.view()
        found, now = read_in_force(self._root, read_cgroup_tree(self._root)), time.monotonic()
        self._notice_starts(view.starting & found.keys(), now)
        started = [each for each in view.live if each.updatable and each.container.id not in view.starting]
        wanted = [target(each, view.pool) for each in started]
        wrong = {each for each in wanted if (seen := found.get(each.container_id)) and drifted(each, seen)}
        self._suspects = self._suspects.after_look(wrong, now, (pool_changes, self._enforcer.pool_changes))
        lasting = self._suspects.lasting(now, SECOND_LOOK_SECONDS)
        self._drift = len(lasting) if found or not started else None

        doubtful = view.doubtful - view.starting
        confirmed = (doubtful & found.keys()) - {each.container_id for each in wrong}
        unsent = doubtful - confirmed
        if confirmed:
            self._enforcer.confirm(confirmed, view.pool)
        if not wrong:
            self._repair_pause = SECOND_LOOK_SECONDS
        repairs = {each.container_id for each in lasting}
        if repairs - doubtful and now >= self._repair_at:
            names = [str(each) for each, update in zip(started, wanted, strict=True) if update in lasting]
            log.warning("the cgroups of %s are not as they should be; sending their CPUs again", some(names))
            self._repair_pause = min(2 * self._repair_pause, LONGEST_REPAIR_SECONDS)
            self._repair_at = now + self._repair_pause
            self._enforcer.doubt(repairs)
            unsent |= repairs
        if unsent and self._enforcer.quiet:
            self._session.resynchronize()

        self._all_applied = view.acting and not wrong and not view.doubtful - confirmed
        soon = wrong - lasting or unsent or (self._settings.undo and not self._all_applied)
        self._look_at = now + (SECOND_LOOK_SECONDS if soon else LOOK_SECONDS)

    def _notice_starts(self, starting: Iterable[str], now: float) -> None:
        """One that starts while the runtime takes a plugin in can start untold."""
        self._starting_since = {key: self._starting_since.get(key, now) for key in starting}
        self._enforcer.presume_started(
            key for key, since in self._starting_since.items() if now >= since + LOOK_SECONDS
        )
