"""Tells whether the process that holds an allocation still runs."""

from __future__ import annotations

from numaward.host.root import Root
from numaward.model.allocation import ProcessId

_STATE, _THREADS, _START_TIME = 0, 17, 19  # among the fields of /proc/PID/stat that follow the command's name


def identify(root: Root, pid: int) -> ProcessId | None:
    """None if no such process runs."""
    boot_id, stat = root.read("proc/sys/kernel/random/boot_id"), root.read(f"proc/{pid}/stat")
    fields = (stat or "").rpartition(")")[2].split()
    if not boot_id or len(fields) <= _START_TIME:
        return None
    # A process whose main thread has left reads as a zombie while its other threads run.
    if fields[_STATE] in "ZX" and int(fields[_THREADS]) <= 1:
        return None
    return ProcessId(boot_id.strip(), pid, int(fields[_START_TIME]))


def has_ended(root: Root, process: ProcessId) -> bool:
    """False without a /proc to look in: not knowing must free no CPU."""
    return root.exists("proc/sys/kernel/random/boot_id") and identify(root, process.pid) != process
