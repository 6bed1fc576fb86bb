"""The windows of the live view. They overlap, since one interval is too short for the rules to judge steadily."""

from __future__ import annotations

from collections import Counter, defaultdict, deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

from numaward.daemon.thread_counters import ThreadCounters
from numaward.daemon.windows import observe
from numaward.host.root import Root
from numaward.model.observation import Observation, ThreadActivity, Window

_LEAST_SECONDS = 5

_Activities = Mapping[str, ThreadActivity]


def sliding_windows(root: Root) -> Iterator[Window]:
    """Takes one sample for each window, which reaches back to the latest that is old enough."""
    threads = ThreadCounters()
    recent: deque[tuple[Observation, _Activities]] = deque()
    while True:
        now = observe(root, threads)
        recent.append((now, threads.activity))
        while len(recent) > 2 and _is_old_enough(recent[1][0], now):
            recent.popleft()
        spans = [activities for _, activities in recent][1:]
        yield Window(recent[0][0] if spans else None, now, _joined(spans))


def _is_old_enough(earlier: Observation, now: Observation) -> bool:
    start, end = earlier.sample.uptime_seconds, now.sample.uptime_seconds
    return start is None or end is None or end - start >= _LEAST_SECONDS


def _joined(spans: Iterable[_Activities]) -> _Activities:
    by_cgroup: defaultdict[str, list[ThreadActivity]] = defaultdict(list)
    for activities in spans:
        for path, activity in activities.items():
            by_cgroup[path].append(activity)
    return {path: _end_to_end(activities) for path, activities in by_cgroup.items()}


def _end_to_end(spans: Sequence[ThreadActivity]) -> ThreadActivity:
    run_by_cpu: Counter[int] = Counter()
    for span in spans:
        run_by_cpu.update(span.run_by_cpu)
    return replace(
        spans[-1],
        seconds=sum(span.seconds for span in spans),
        busy_threads=max(span.busy_threads for span in spans),
        run_ns=_total([span.run_ns for span in spans]),
        wait_ns=_total([span.wait_ns for span in spans]),
        migrations=_total([span.migrations for span in spans]),
        run_by_cpu=run_by_cpu,
    )


def _total(counts: Sequence[int | None]) -> int | None:
    return None if None in counts else sum(filter(None, counts))
