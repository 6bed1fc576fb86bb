"""The CPU controller's files, in one set of units for cgroup v1 and v2.

https://docs.kernel.org/admin-guide/cgroup-v2.html
https://docs.kernel.org/scheduler/sched-bwc.html
"""

from collections.abc import Mapping

from numaward.host.parse import parse_number, parse_signed
from numaward.host.root import Root
from numaward.model.samples import CpuQuota, Throttling


def read_quota(root: Root, version: int, folder: str) -> tuple[CpuQuota | None, bool]:
    """The quota, and whether the group is known to have none."""
    if version == 2:
        quota_text, _, period_text = (root.read(f"{folder}/cpu.max") or "").partition(" ")
    else:
        quota_text, period_text = root.read(f"{folder}/cpu.cfs_quota_us") or "", ""
    quota = parse_number(quota_text)
    if not quota:
        return None, quota_text.strip() in ("max", "-1")
    period = parse_number(period_text if version == 2 else root.read(f"{folder}/cpu.cfs_period_us"))
    burst = parse_number(root.read(f"{folder}/cpu.max.burst" if version == 2 else f"{folder}/cpu.cfs_burst_us"))
    return (CpuQuota(quota, period, burst) if period else None), False


def parse_cpu_stat(text: str | None) -> tuple[int | None, Throttling]:
    """CPU time used in nanoseconds, which only v2 keeps in this file, and the throttling counters."""
    stat = parse_signed(text)
    return _nanoseconds(stat, "usage"), Throttling(
        _count(stat.get("nr_periods")),
        _count(stat.get("nr_throttled")),
        _nanoseconds(stat, "throttled"),
        _count(stat.get("nr_bursts")),
        _nanoseconds(stat, "burst"),
    )


def parse_local_throttling(text: str | None) -> int | None:
    """Nanoseconds, from `cpu.stat.local`."""
    return _nanoseconds(parse_signed(text), "throttled")


def _nanoseconds(stat: Mapping[str, int], name: str) -> int | None:
    microseconds = stat.get(name + "_usec")
    value = stat.get(name + "_time", -1) if microseconds is None else microseconds * 1000
    return value if value >= 0 else None


def _count(value: int | None) -> int | None:
    """A count of periods. The kernel prints it as a signed 32-bit number, which turns negative halfway."""
    if value is None or value >= 0:
        return value
    return value + 2**32 if value >= -(2**31) else None
