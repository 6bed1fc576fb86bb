"""Tells whether the process that holds an allocation still runs.

psutil cannot do this. It reads one /proc for the whole process, which in a pod is not the host's, and it gives a start
time by the wall clock, which moves when the clock is set and so cannot be stored in the ledger.

https://man7.org/linux/man-pages/man5/proc_pid_stat.5.html
"""

from numaward.host.root import Root
from numaward.model.allocation import ProcessId

_STATE, _THREADS, _START_TIME = 0, 17, 19  # among the fields of /proc/PID/stat that follow the command's name


def identify(root: Root, pid: int) -> ProcessId | None:
    """The lasting identity of the process with this id, or None if there is none."""
    boot_id, stat = root.read("proc/sys/kernel/random/boot_id"), root.read(f"proc/{pid}/stat")
    fields = (stat or "").rpartition(")")[2].split()
    if not boot_id or len(fields) <= _START_TIME:
        return None
    # A process whose main thread has left reads as a zombie while its other threads run.
    if fields[_STATE] in "ZX" and int(fields[_THREADS]) <= 1:
        return None
    return ProcessId(boot_id.strip(), pid, int(fields[_START_TIME]))


def has_ended(root: Root, process: ProcessId) -> bool:
    """Whether the process is known to be gone. Without a /proc it is not, so that no CPU is freed by mistake."""
    return root.exists("proc/sys/kernel/random/boot_id") and identify(root, process.pid) != process
