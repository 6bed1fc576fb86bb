"""Seeded figures for a scene, and the server's options for them."""

from __future__ import annotations

import re
from dataclasses import dataclass
from random import Random

from numaward.host import numastat
from numaward.host.root import Root
from numaward.model.idset import IdSet
from numaward.model.machine import Machine
from trials.stage import PERIOD_US, RESERVED_CPU


@dataclass(frozen=True)
class Draw:
    """What a scene is made from."""

    random: Random
    machine: Machine
    root: Root
    number: int

    def between(self, low: float, high: float) -> float:
        return round(self.random.uniform(low, high), 2)

    def count(self, low: int, high: int) -> int:
        return self.random.randint(low, high)

    def steady(self, cores: float, threads: int, work_us: int | None = None) -> str:
        work_us = work_us or self.count(500, 4000)
        return f"-t {threads} -w {work_us} -e {round(work_us / cores)} -r {self.count(1, 9999)}"

    def bursty(self, largest_cores: float, mean_cores: float, threads: int) -> str:
        """Bursts of a quarter of the largest to the largest, which is given as its share of one period."""
        work_us = self.count(1000, 2500)
        most = max(1, round(largest_cores * PERIOD_US / work_us))
        least = max(1, most // 4)
        every_us = round((least + most) / 2 * work_us / mean_cores)
        return f"-t {threads} -w {work_us} -b {least},{most} -e {every_us} -r {self.count(1, 9999)}"

    def cpu(self) -> str:
        return str(self.random.choice(list(self.machine.online_cpus)))

    def two_nodes(self) -> list[int]:
        return self.random.sample([node.id for node in self.machine.numa_nodes.values() if node.cpus], 2)

    def pinnable(self, node: int | None = None) -> int:
        cpus = self.machine.online_cpus if node is None else self.machine.numa_nodes[node].cpus
        return self.random.choice([cpu for cpu in cpus if cpu != RESERVED_CPU])

    def pinnable_core(self) -> list[int]:
        cores = [core for core in self.machine.cores if len(core) > 1 and RESERVED_CPU not in core]
        return self.random.sample(list(self.random.choice(cores)), 2)

    def all_but(self, *cpus: int) -> str:
        return str(self.machine.online_cpus - IdSet(cpus))

    def free_mib(self, node: int) -> int:
        return (numastat.read_memory(self.root, node)[1] or 0) >> 20

    def cached_mib(self, node: int) -> int:
        meminfo = self.root.read(f"sys/devices/system/node/node{node}/meminfo") or ""
        return sum(map(int, re.findall(r"ctive\(file\): +(\d+)", meminfo))) >> 10
