"""Diagnoses the node again and again in a thread of its own, and publishes the latest result."""

from __future__ import annotations

import logging
import threading
import time
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from dataclasses import dataclass, field

from numaward.diagnosis.diagnose import diagnose
from numaward.host.root import Root
from numaward.host.snapshot import is_snapshot
from numaward.model.errors import FailedPrecondition
from numaward.model.findings import Diagnosis, Rule
from numaward.model.machine import Machine
from numaward.model.observation import LimitAdvice, Observation, PlacementFacts, ThreadTotals, Window
from numaward.model.samples import NodeSample
from numaward.model.thresholds import Thresholds
from numaward.sampling.bursts import BurstSampler
from numaward.sampling.sampler import Sampler
from numaward.sampling.threads import ThreadCounters
from numaward.sampling.windows import observation_of, window_of

INTERVAL_SECONDS = 30.0
THREAD_BUDGET_SECONDS = 1.0  # of CPU time, in each round
THREAD_REST_SECONDS = 30.5  # a quiet cgroup sits out every other round, if it is then still read once a minute

_FIRST_WINDOW_SECONDS = 3.0
_LEEWAY = 0.25  # of the interval, either way, in which a scrape's sample is taken instead of a new one
_STALL_SECONDS = 60.0
_JOIN_SECONDS = 2.0

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Signals:
    """One round's results. The mappings are by cgroup path."""

    diagnosis: Diagnosis | None = None
    threads: Mapping[str, ThreadTotals] = field(default_factory=dict)
    limit_advice: Mapping[str, LimitAdvice] = field(default_factory=dict)


class Monitor:
    """Any thread may call it. `on_diagnosis` gets each new result, and `on_error` gets "diagnosis"."""

    def __init__(
        self,
        root: Root,
        machine: Callable[[], Machine],
        placement: Callable[[], PlacementFacts],
        thresholds: Thresholds,
        interval: float = INTERVAL_SECONDS,
        on_diagnosis: Callable[[Diagnosis], None] = lambda diagnosis: None,
        on_error: Callable[[str], None] = lambda source: None,
    ) -> None:
        self.signals = Signals()
        self._root, self._machine, self._placement = root, machine, placement
        self._thresholds, self._interval = thresholds, interval
        self._on_diagnosis, self._on_error = on_diagnosis, on_error
        self._threads, self._bursts = ThreadCounters(), BurstSampler(root)
        self._before: Observation | None = None
        self._complained = False
        self._began = time.monotonic()  # the last round
        self._changed = threading.Condition()
        self._offered: NodeSample | None = None
        self._scraped = False  # since the last round
        self._measurements: dict[float, Future[Diagnosis]] = {}
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._run, name="monitor", daemon=True)

    @property
    def latest(self) -> Diagnosis | None:
        """None until the first window has ended, and after a round that failed."""
        return self.signals.diagnosis

    def start(self) -> None:
        """The first round is done here, so that the first scrape has the threads' counters."""
        self._bursts.start()
        self._round(None)
        self._thread.start()

    def stop(self) -> None:
        self._stopping.set()
        with self._changed:
            self._changed.notify()
        if self._thread.is_alive():
            self._thread.join(_JOIN_SECONDS)
        self._bursts.stop()

    def advancing(self) -> bool:
        return time.monotonic() - self._began < self._interval * (1 + _LEEWAY) + _STALL_SECONDS

    def offer(self, sample: NodeSample) -> None:
        """A sample that was just taken. If a round is about due, it begins now, and need not read the cgroups again."""
        with self._changed:
            self._scraped = True
            if time.monotonic() - self._began >= self._interval * (1 - _LEEWAY):
                self._offered = sample
                self._changed.notify()

    def fresh(self, seconds: float) -> Diagnosis:
        """Of a new window. Callers who ask for the same length meanwhile share it. A copy of a node has no new one."""
        if not self._root.live and (latest := self.latest):
            return latest
        own: Future[Diagnosis] = Future()
        shared = self._measurements.setdefault(seconds, own)
        if shared is own:
            try:
                own.set_result(self._measure(seconds))
            except Exception as error:
                own.set_exception(error)
            finally:
                del self._measurements[seconds]
        return shared.result()

    def _measure(self, seconds: float) -> Diagnosis:
        sampler, threads = Sampler(self._root), ThreadCounters()

        def observe() -> Observation:
            sample = sampler.sample(self._machine())
            threads.read(self._root, sample)
            return observation_of(self._root, sample, self._placement())

        before = observe()
        if self._stopping.wait(seconds):
            raise FailedPrecondition("the agent is stopping; ask again once it is back")
        after = observe()
        return diagnose(Window(before, after, threads.activity, limit_advice=self._bursts.advice()), self._thresholds)

    def _run(self) -> None:
        pause, leeway = min(self._interval, _FIRST_WINDOW_SECONDS), 0.0
        while True:
            with self._changed:
                while not (self._offered or self._stopping.is_set()):
                    left = self._began + pause * (1 + leeway * self._scraped) - time.monotonic()
                    if left <= 0:
                        break
                    self._changed.wait(left)
                sample, self._offered, self._scraped, self._began = self._offered, None, False, time.monotonic()
            if self._stopping.is_set():
                return
            self._round(sample)
            pause, leeway = self._interval, _LEEWAY

    def _round(self, sample: NodeSample | None) -> None:
        try:
            self._advance(sample or Sampler(self._root).sample(self._machine()))
        except Exception as error:  # the next round may do better, and old findings must not pass for new ones
            self.signals = Signals(threads=self._threads.totals)
            self._on_error("diagnosis")
            if not self._complained:
                self._complained = True
                _log.warning("the node could not be diagnosed: %r; further failures are only counted", error)

    def _advance(self, sample: NodeSample) -> None:
        root, before, diagnosis = self._root, self._before, self.latest
        now = sample.uptime_seconds
        if diagnosis and before and now is not None and now == before.sample.uptime_seconds:
            return  # a copy of a node, in which no time passes
        self._threads.read(root, sample, THREAD_BUDGET_SECONDS, THREAD_REST_SECONDS)
        # The file has a column for each CPU, and serves only to name the cause of this finding.
        interfered = bool(diagnosis and any(each.rule is Rule.HOST_INTERFERENCE for each in diagnosis.findings))
        after = self._before = observation_of(root, sample, self._placement(), interrupts=interfered)
        advice = self._bursts.advice()
        self._bursts.follow(before.sample if before else None, sample)
        if before is None and root.live:
            self.signals = Signals(threads=self._threads.totals)
            return
        if is_snapshot(root):
            window = window_of(root, 0)
        else:
            window = Window(before, after, self._threads.activity, limit_advice=advice)
        diagnosis = diagnose(window, self._thresholds)
        self.signals = Signals(diagnosis, self._threads.totals, window.limit_advice)
        self._on_diagnosis(diagnosis)
