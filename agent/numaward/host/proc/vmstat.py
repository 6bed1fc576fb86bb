"""/proc/vmstat: automatic NUMA balancing, and the page size that its counts imply.

https://man7.org/linux/man-pages/man5/proc_vmstat.5.html
"""

import mmap

from numaward.host.numastat import parse_meminfo
from numaward.host.parse import parse_counters, parse_number
from numaward.host.root import Root
from numaward.model.samples import NumaBalancing

_BALANCING_KEYS = (
    "numa_pte_updates",
    "numa_huge_pte_updates",
    "numa_hint_faults",
    "numa_hint_faults_local",
    "numa_pages_migrated",
)
_PAGE_SIZES = (4 << 10, 16 << 10, 64 << 10)


def read_balancing(root: Root) -> NumaBalancing:
    counters = parse_counters(root.read("proc/vmstat"))
    mode = parse_number(root.read("proc/sys/kernel/numa_balancing"))
    return NumaBalancing(mode, {key: counters[key] for key in _BALANCING_KEYS if key in counters})


def read_page_size(root: Root) -> int:
    """The page size in bytes. For a copy of another machine, it is the free bytes divided by the free pages."""
    if not root.live:
        _, free_bytes = parse_meminfo(root.read("proc/meminfo"))
        free_pages = parse_counters(root.read("proc/vmstat")).get("nr_free_pages")
        for size in _PAGE_SIZES:
            if free_bytes and free_pages and 0.5 < free_bytes / free_pages / size <= 2:  # read moments apart
                return size
    return mmap.PAGESIZE
