"""`memory.numa_stat`: bytes on cgroup v2, pages on v1.

https://docs.kernel.org/admin-guide/cgroup-v2.html
https://docs.kernel.org/admin-guide/cgroup-v1/memory.html
"""

from __future__ import annotations

import functools
import re

from numaward.host.parse import parse_counters, parse_number
from numaward.host.root import Root
from numaward.model.cgroups import CgroupMounts
from numaward.model.observation import MemoryUse
from numaward.model.samples import NumaMemory

_COLUMN = re.compile(r"N([0-9]{1,5})=([0-9]{1,20})(?!\S)")
_FILES = {  # use, events, then the limits
    1: ("memory.usage_in_bytes", "memory.oom_control", "memory.limit_in_bytes"),
    2: ("memory.current", "memory.events", "memory.max", "memory.high"),
}
_NO_LIMIT = 1 << 62  # v1 writes "none" as the last whole page below 2**63


@functools.lru_cache(maxsize=1024)  # most cgroups' memory is unchanged from one scrape to the next
def parse_numa_stat(text: str | None, version: int, page_size: int) -> NumaMemory:
    lines = f"\n{text or ''}\n"

    def by_node(key: str) -> dict[int, int]:
        if version == 2:
            start, unit = lines.find(f"\n{key} "), 1
        else:  # v1's plain lines leave out descendants, and so show nothing for a pod
            prefix = "hierarchical_" if "\nhierarchical_" in lines else ""
            start, unit = lines.find(f"\n{prefix}{key}="), page_size
        if start < 0:
            return {}
        columns = _COLUMN.findall(lines, start, lines.find("\n", start + 1))
        return {int(node): int(amount) * unit for node, amount in columns}

    return NumaMemory(by_node("anon"), by_node("file"))


def read_memory_use(root: Root, mounts: CgroupMounts, path: str) -> MemoryUse:
    if mounts.memory is None:
        return MemoryUse(None, None, None)
    used, events, *limits = (root.read(f"{mounts.memory}{path}/{name}") for name in _FILES[mounts.version])
    most, *high = (limit if limit and limit < _NO_LIMIT else None for limit in map(parse_number, limits))
    return MemoryUse(parse_number(used), most, parse_counters(events).get("oom_kill"), *high)
