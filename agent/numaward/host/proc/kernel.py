"""Which kernel runs, and since when.

https://docs.kernel.org/admin-guide/sysctl/kernel.html
https://man7.org/linux/man-pages/man5/proc_uptime.5.html
"""

import re

from numaward.host.parse import parse_counters, parse_number
from numaward.host.root import Root

_UPTIME = re.compile(r"[0-9]{1,20}(\.[0-9]+)?(?!\S)")
HIDEPID = re.compile(r"^\S+ \S*/proc proc \S*\bhidepid=(\w+)", re.MULTILINE)
_VERSION = re.compile(r"Linux version (\S+)")


def read_uptime(root: Root) -> float | None:
    match = _UPTIME.match(root.read("proc/uptime") or "")
    return float(match[0]) if match else None


def read_boot_id(root: Root) -> str | None:
    return (root.read("proc/sys/kernel/random/boot_id") or "").strip() or None


def read_boot_time(root: Root) -> int | None:
    """The Unix time of the boot. It moves whenever the clock is set."""
    return parse_counters(root.read("proc/stat")).get("btime")


def read_hidepid(root: Root) -> str | None:
    """The `hidepid` option of the root's /proc, if it hides processes. A container's table lists the host's too."""
    return next(
        (found for found in HIDEPID.findall(root.read("proc/self/mounts") or "") if found not in ("0", "off")), None
    )


def read_release(root: Root) -> str | None:
    if release := (root.read("proc/sys/kernel/osrelease") or "").strip():
        return release
    match = _VERSION.match(root.read("proc/version") or "")
    return match[1] if match else None


def read_bandwidth_slice(root: Root) -> int | None:
    """The microseconds of quota that a CPU draws at a time."""
    return parse_number(root.read("proc/sys/kernel/sched_cfs_bandwidth_slice_us"))
