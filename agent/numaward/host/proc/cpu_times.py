"""Time spent by each CPU, and by the CPUs of each NUMA node together.

https://man7.org/linux/man-pages/man5/proc_stat.5.html
"""

import re
from collections.abc import Mapping

from numaward.host.root import Root
from numaward.model.idset import IdSet
from numaward.model.machine import Machine
from numaward.model.samples import CpuTimes

_TICKS_PER_SECOND = 100  # USER_HZ
_MODES = len(CpuTimes._fields)
_CPU_LINE = re.compile(rf"^cpu([0-9]{{1,5}})((?: [0-9]{{1,20}}){{{_MODES}}})(?!\S)", re.MULTILINE)


def read_cpu_times(root: Root) -> dict[int, CpuTimes]:
    """Each CPU's times, from psutil for the running kernel. psutil cannot read a copy or an archive."""
    return _ask_psutil(root) if root.live else parse_proc_stat(root.read("proc/stat"))


def parse_proc_stat(text: str | None) -> dict[int, CpuTimes]:
    return {
        int(cpu): CpuTimes._make(int(ticks) / _TICKS_PER_SECOND for ticks in columns.split())
        for cpu, columns in _CPU_LINE.findall(text or "")
    }


def _ask_psutil(root: Root) -> dict[int, CpuTimes]:
    """psutil's rows by CPU id, which it does not give: it lists the online CPUs by position.

    Any /proc of this kernel has the same figures, so the process-wide `PROCFS_PATH` stays as it is.
    """
    import psutil  # a command that reads a snapshot never needs it

    try:
        online = IdSet.parse(root.read("sys/devices/system/cpu/online") or "")
        rows = psutil.cpu_times(percpu=True)
        return {cpu: CpuTimes._make(row[:_MODES]) for cpu, row in zip(online, rows, strict=True)}
    except (OSError, ValueError, TypeError):  # among them, a CPU that came or went between the two reads
        return {}


class NodeTimes:
    """Sums by NUMA node that neither fall when a CPU goes offline nor leap when one comes online."""

    def __init__(self) -> None:
        self._highest: dict[int, CpuTimes] = {}  # by CPU; the kernel's iowait can step back
        self._totals: dict[int, CpuTimes] = {}

    def advance(self, machine: Machine, times: Mapping[int, CpuTimes]) -> dict[int, CpuTimes]:
        """The sums of the nodes that have a CPU in `times`."""
        sums = {}
        for node in machine.numa_nodes.values():
            cpus = [cpu for cpu in node.cpus if cpu in times]
            if not cpus:
                continue
            total = self._totals.get(node.id)
            gains = [self._gain(cpu, times[cpu]) for cpu in cpus]
            parts = [total, *gains] if total else [times[cpu] for cpu in cpus]
            sums[node.id] = CpuTimes._make(round(sum(mode), 2) for mode in zip(*parts, strict=True))
        self._totals |= sums
        return sums

    def _gain(self, cpu: int, now: CpuTimes) -> CpuTimes:
        before = self._highest.get(cpu, now)
        highest = self._highest[cpu] = CpuTimes._make(map(max, before, now))
        return CpuTimes._make(new - old for new, old in zip(highest, before, strict=True))
