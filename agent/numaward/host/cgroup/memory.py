"""The memory and hugetlb controllers. `memory.numa_stat` counts bytes on cgroup v2, and pages on v1.

https://docs.kernel.org/admin-guide/cgroup-v2.html
https://docs.kernel.org/admin-guide/cgroup-v1/memory.html
"""

from __future__ import annotations

import functools
import re
from collections.abc import Iterable

from numaward.host.parse import parse_counters, parse_number
from numaward.host.root import Root
from numaward.model.cgroups import CGROUP_TOP, CgroupMounts
from numaward.model.observation import MemoryUse
from numaward.model.samples import CgroupSample, NumaMemory

_COLUMN = re.compile(r"N([0-9]{1,5})=([0-9]{1,20})(?!\S)")
_SIZE_FILES = {  # use, then the limits
    1: ("usage_in_bytes", "limit_in_bytes"),
    2: ("current", "max", "high"),
}
_REFAULTS = ("workingset_refault_file", "workingset_refault_anon", "workingset_refault")  # the last before Linux 5.9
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

    return NumaMemory(by_node("anon"), by_node("file"), by_node("shmem"))


def read_memory_use(
    root: Root, mounts: CgroupMounts, group: CgroupSample, *, bound: bool, balancing: bool
) -> MemoryUse:
    """For most cgroups this reads one file. `bound` asks for the sizes too, and `balancing` for the statistics."""
    if mounts.memory is None:
        return MemoryUse()

    def read(name: str) -> str | None:
        return root.read(f"{mounts.memory}{group.path}/memory.{name}")

    if mounts.version == 2:
        events = parse_counters(read("events"))
    else:
        events = {} if (failures := parse_number(read("failcnt"))) is None else {"max": failures}
    troubled = not events or any(events.values()) or group.memory_pressure.waiting_us
    used, stat = None, {}
    limits: list[int | None] = [None, None]
    if troubled or bound:
        used, *sizes = (parse_number(read(name)) for name in _SIZE_FILES[mounts.version])
        limits = [*(size if size and size < _NO_LIMIT else None for size in sizes), None]
        events |= parse_counters(read("oom_control")) if mounts.version == 1 else {}
    if balancing or (troubled and group.memory_pressure.waiting_us is None):
        stat = parse_counters(read("stat"))
    # v1's plain lines leave out descendants.
    refaults = [count for key in _REFAULTS if (count := stat.get(f"total_{key}", stat.get(key))) is not None]
    return MemoryUse(
        bytes=used,
        limit_bytes=limits[0],
        high_bytes=limits[1],
        oom_kills=events.get("oom_kill"),
        limit_events=events.get("max"),
        high_events=events.get("high"),
        refaults=sum(refaults) if refaults else stat.get("total_pgmajfault"),
        hint_faults=stat.get("numa_hint_faults"),
        pages_migrated=stat.get("numa_pages_migrated"),
    )


def read_huge_pages(root: Root, mounts: CgroupMounts, path: str, sizes: Iterable[int]) -> dict[int, int]:
    """The bytes of huge pages in use on each NUMA node. Empty where the kernel does not tell, as before Linux 5.17."""
    mount = mounts.cpu if mounts.version == 2 else f"{CGROUP_TOP}/hugetlb"
    held: dict[int, int] = {}
    for size in sizes:
        name = next(f"{size >> shift}{unit}B" for unit, shift in (("G", 30), ("M", 20), ("K", 10)) if size >> shift)
        lines = (root.read(f"{mount}{path}/hugetlb.{name}.numa_stat") or "").strip().split("\n")
        for node, amount in _COLUMN.findall(lines[-1]):  # on v1 the last line is the one with descendants
            held[int(node)] = held.get(int(node), 0) + int(amount)
    return held
