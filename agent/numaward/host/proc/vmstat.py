"""/proc/vmstat: reclaim, compaction and automatic NUMA balancing, and the page size that its counts imply.

https://man7.org/linux/man-pages/man5/proc_vmstat.5.html
"""

import mmap
import re

from numaward.host.numastat import parse_meminfo
from numaward.host.parse import parse_counters, parse_number
from numaward.host.root import Root
from numaward.model.observation import Paging
from numaward.model.samples import NumaBalancing

_BALANCING_KEYS = (
    "numa_pte_updates",
    "numa_huge_pte_updates",
    "numa_hint_faults",
    "numa_hint_faults_local",
    "numa_pages_migrated",
)
_PAGING_KEYS = ("pgscan_direct", "compact_stall", "numa_hint_faults", "numa_pages_migrated")
_PAGE_SIZES = (4 << 10, 16 << 10, 64 << 10)


def read_balancing(root: Root) -> NumaBalancing:
    counters = parse_counters(root.read("proc/vmstat"))
    mode = parse_number(root.read("proc/sys/kernel/numa_balancing"))
    return NumaBalancing(mode, {key: counters[key] for key in _BALANCING_KEYS if key in counters})


def read_paging(root: Root) -> Paging:
    everything = parse_counters(root.read("proc/vmstat"))
    counters = {key: everything[key] for key in _PAGING_KEYS if key in everything}
    if by_zone := [count for key, count in everything.items() if key.startswith("allocstall")]:
        counters["allocstall"] = sum(by_zone)
    enabled, defrag = (
        _chosen(root.read(f"sys/kernel/mm/transparent_hugepage/{name}")) for name in ("enabled", "defrag")
    )
    return Paging(
        counters, parse_number(root.read("proc/sys/vm/zone_reclaim_mode")), "never" if enabled == "never" else defrag
    )


def _chosen(text: str | None) -> str | None:
    """The word in brackets, as in `always [madvise] never`."""
    return match[1] if (match := re.search(r"\[([a-z+]+)\]", text or "")) else None


def read_page_size(root: Root) -> int:
    """The page size in bytes. For a copy of another machine, it is the free bytes divided by the free pages."""
    if not root.live:
        _, free_bytes = parse_meminfo(root.read("proc/meminfo"))
        free_pages = parse_counters(root.read("proc/vmstat")).get("nr_free_pages")
        for size in _PAGE_SIZES:
            if free_bytes and free_pages and 0.5 < free_bytes / free_pages / size <= 2:  # read moments apart
                return size
    return mmap.PAGESIZE
