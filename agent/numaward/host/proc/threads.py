"""One thread's scheduler files, under proc/PID/task/TID. Those in proc/PID tell of the main thread only.

https://docs.kernel.org/scheduler/sched-stats.html
https://man7.org/linux/man-pages/man5/proc_pid_stat.5.html
"""

import re
from typing import NamedTuple

from numaward.host.parse import parse_list, parse_number
from numaward.host.root import Root
from numaward.model.idset import MAX_ID, IdSet

_TICKS_PER_SECOND = 100  # USER_HZ
_START_TIME, _PROCESSOR = 19, 36  # among the fields of `stat` that follow the command's name
_SCHEDSTAT = re.compile(r"([0-9]{1,20}) ([0-9]{1,20})(?!\S)")
# A thread's name can hold a newline, but is too short to forge either line.
_MIGRATIONS = re.compile(r"se\.nr_migrations\s*:\s*([0-9]{1,20})(?!\S)")
_ALLOWED = re.compile(r"Cpus_allowed_list:[ \t]*(\S+)")


class ThreadStat(NamedTuple):
    started: float | None  # on the clock of proc/uptime
    last_cpu: int | None


def read_schedstat(root: Root, folder: str) -> tuple[int, int] | None:
    """Nanoseconds on a CPU, and on a run queue."""
    match = _SCHEDSTAT.match(root.read(folder + "/schedstat") or "")
    return (int(match[1]), int(match[2])) if match else None


def read_migrations(root: Root, folder: str) -> int | None:
    match = _MIGRATIONS.search(root.read(folder + "/sched") or "")
    return int(match[1]) if match else None


def read_stat(root: Root, folder: str) -> ThreadStat:
    fields = (root.read(folder + "/stat") or "").rpartition(")")[2].split()
    ticks, cpu = (parse_number(fields[place]) if place < len(fields) else None for place in (_START_TIME, _PROCESSOR))
    return ThreadStat(None if ticks is None else ticks / _TICKS_PER_SECOND, None if (cpu or 0) > MAX_ID else cpu)


def read_affinity(root: Root, folder: str) -> IdSet | None:
    match = _ALLOWED.search(root.read(folder + "/status") or "")
    return parse_list(match[1]) if match else None
