"""A NUMA node's changing figures: its allocation counters and its free memory.

https://docs.kernel.org/admin-guide/numastat.html
"""

import re

from numaward.host.parse import parse_counters, parse_number
from numaward.host.root import Root

NODES = "sys/devices/system/node"

_KILOBYTES = re.compile(r"(MemTotal|MemFree):\s*([0-9]{1,20}) kB")


def read_numa_stat_enabled(root: Root) -> bool | None:
    """Whether the allocation counters run. While `vm.numa_stat` is 0, every one of them reads 0."""
    setting = parse_number(root.read("proc/sys/vm/numa_stat"))
    return None if setting is None else bool(setting)


def read_allocations(root: Root, node: int) -> dict[str, int]:
    return parse_counters(root.read(f"{NODES}/node{node}/numastat"))


def read_memory(root: Root, node: int) -> tuple[int | None, int | None]:
    """Total and free bytes. A kernel without NUMA is one node, which has all the memory."""
    return parse_meminfo(root.read(f"{NODES}/node{node}/meminfo" if root.exists(NODES) else "proc/meminfo"))


def parse_meminfo(text: str | None) -> tuple[int | None, int | None]:
    sizes = {key: int(kilobytes) * 1024 for key, kilobytes in _KILOBYTES.findall(text or "")}
    return sizes.get("MemTotal"), sizes.get("MemFree")
