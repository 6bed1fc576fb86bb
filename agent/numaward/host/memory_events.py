"""A cgroup's memory against its own limit, and its OOM kills."""

from __future__ import annotations

from numaward.host.keyed import parse_counters, parse_number
from numaward.host.root import Root
from numaward.model.cgroups import CgroupMounts
from numaward.model.observation import MemoryUse

_FILES = {  # use, events, then the limits
    1: ("memory.usage_in_bytes", "memory.oom_control", "memory.limit_in_bytes"),
    2: ("memory.current", "memory.events", "memory.max", "memory.high"),
}
_NO_LIMIT = 1 << 62  # v1 writes "none" as the last whole page below 2**63


def read_memory_use(root: Root, mounts: CgroupMounts, path: str) -> MemoryUse:
    if mounts.memory is None:
        return MemoryUse(None, None, None)
    used, events, *limits = (root.read(f"{mounts.memory}{path}/{name}") for name in _FILES[mounts.version])
    most, *high = (limit if limit and limit < _NO_LIMIT else None for limit in map(parse_number, limits))
    return MemoryUse(parse_number(used), most, parse_counters(events).get("oom_kill"), *high)
