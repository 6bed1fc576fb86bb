"""From a cgroup's counters, read once per CFS period, to the range of limits that would end its throttling.

A limit clips what can be seen, so demand lies between two bounds. The busiest sample was really used within one
period, so a limit below it would be hit. And a run of throttled periods ends when its backlog is done, so at worst
all of that run's work arrived at once.
"""

import math
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from numaward.model.observation import LimitAdvice
from numaward.model.samples import CpuQuota

_ALWAYS_THROTTLED = 0.9  # of the samples
_LEAST_RISE = 1.1  # the present limit is known to be too low
_BACKLOGGED_PERIODS = 3  # a run of this many has periods in which every thread that can work has work
_TIMER_SLACK_CORES = 0.05


class Reading(NamedTuple):
    """Running totals. Readings are not in step with the kernel's periods, and may come late."""

    at_ns: int
    used_ns: int
    periods: int
    throttled_periods: int
    stalled_ns: int  # summed over CPUs


def advise_limit(readings: Sequence[Reading], quota: CpuQuota, cpus: int) -> LimitAdvice | None:
    """The range of limits that would end the throttling, or None without any. `cpus` is how many it may run on."""
    runs = list(_throttled_runs(readings))
    if not runs:
        return None
    samples, period_ns = len(readings) - 1, quota.period_us * 1000
    periods = round((readings[-1].at_ns - readings[0].at_ns) / period_ns)
    caught_up = runs[0][1] < samples
    if not caught_up or sum(end - start for start, end in runs) >= _ALWAYS_THROTTLED * samples:
        return LimitAdvice(None, None, periods)
    peak = max((b.used_ns - a.used_ns) / max(period_ns, b.at_ns - a.at_ns) for a, b in pairwise(readings))
    low = max(min(peak, cpus), _LEAST_RISE * quota.cores)
    # Throttling is counted when a period ends, up to two samples after its burst began.
    high = max(_most_at_once(readings[max(0, start - 2) : end + 2], quota) for start, end in runs)
    return LimitAdvice(low, max(low, min(high, cpus)), periods)


def _throttled_runs(readings: Sequence[Reading]) -> Iterator[tuple[int, int]]:
    """The first and last reading of each run of throttled periods. A sample in which no period ended ends no run."""
    start = None
    for index, (earlier, later) in enumerate(pairwise(readings)):
        if later.throttled_periods > earlier.throttled_periods:
            start = index if start is None else start
        elif start is not None and later.periods > earlier.periods:
            yield start, index
            start = None
    if start is not None:
        yield start, len(readings) - 1


def _most_at_once(run: Sequence[Reading], quota: CpuQuota) -> float:
    """The CPUs that one period could have taken, had all of this run's work come in it."""
    period_ns, throttled = quota.period_us * 1000, run[-1].throttled_periods - run[0].throttled_periods
    # A burst can begin in the period before the throttled ones, and end in the one after.
    granted = (throttled + 2) * quota.cores + (quota.burst_us or 0) / quota.period_us
    work = min((run[-1].used_ns - run[0].used_ns) / period_ns, granted)
    stalled = max(
        (b.stalled_ns - a.stalled_ns) / max(1, b.throttled_periods - a.throttled_periods) for a, b in pairwise(run)
    )
    if throttled < _BACKLOGGED_PERIODS or not stalled:
        return work
    # Time run and time stalled add up to the CPUs that had work: one thread needs one CPU, however long its backlog.
    return min(work, math.ceil(quota.cores + stalled / period_ns - _TIMER_SLACK_CORES))
