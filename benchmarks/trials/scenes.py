"""The faults, and the healthy workloads. Each draws its figures from a seed; its first pod is the one diagnosed."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from random import Random

from numaward.host import numastat
from numaward.host.root import Root
from numaward.model.findings import Rule
from numaward.model.machine import Machine
from trials.stage import PERIOD_US, Pod

HEALTHY = "healthy"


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

    def pinned_on(self, node: int, server: str) -> Pod:
        return _pinned(self.random.choice(list(self.machine.numa_nodes[node].cpus)), server)


@dataclass(frozen=True)
class Scene:
    expected: Rule | None  # None: nothing above `info`
    pods: Callable[[Draw], Sequence[Pod]]
    possible: Callable[[Machine], bool] = lambda machine: len(machine.online_cpus) > 1


def _pinned(cpu: int, server: str) -> Pod:
    return Pod(server, cpus=str(cpu), guaranteed=True)


def _low_limit(draw: Draw) -> list[Pod]:
    limit = draw.between(0.1, 0.6)
    return [Pod(draw.steady(limit * draw.between(1.1, 2.5), draw.count(1, 8)), limit)]


def bursts_under_limit(draw: Draw) -> list[Pod]:
    """Every second server also has a trickle of requests, which keeps it active in every period."""
    limit = draw.between(0.2, 0.5)
    server = draw.bursty(limit * draw.between(1.8, 3), limit * draw.between(0.25, 0.5), draw.count(2, 8))
    return [Pod(server + " -g 50000" * (draw.number % 2), limit)]


def _parents_quota(draw: Draw) -> list[Pod]:
    limit = draw.between(0.15, 0.6)
    server = draw.steady(limit * draw.between(1.1, 2.5), draw.count(1, 6))
    return [Pod(server, pod_limit=limit) if draw.number % 2 else Pod(server, outer_limit=limit)]


def _noisy_neighbour(draw: Draw) -> list[Pod]:
    victim = Pod(draw.steady(draw.between(0.4, 0.9), draw.count(1, 3)), request=draw.between(0.5, 1))
    spinners = len(draw.machine.online_cpus) * draw.count(1, 3)
    return [victim, Pod(f"-t {spinners}", request=len(draw.machine.online_cpus) * draw.between(0.75, 1.25))]


def _narrow_affinity(draw: Draw) -> list[Pod]:
    return [Pod(draw.steady(draw.between(0.9, 1.8), draw.count(2, 8)), affinity=draw.cpu())]


def _migration(draw: Draw) -> list[Pod]:
    return [Pod(draw.steady(draw.between(0.3, 0.6), draw.count(1, 2), draw.count(1500, 6000)) + " -h")]


def _remote_memory(draw: Draw) -> list[Pod]:
    near, far = draw.two_nodes()
    return [
        draw.pinned_on(near, f"{draw.steady(draw.between(0.05, 0.3), 1, 20_000)} -m {draw.count(80, 300)} -n {far}")
    ]


def _full_node(draw: Draw) -> list[Pod]:
    """A neighbour takes all that is free on one node, so that the pod's own allocations overflow."""
    node = draw.two_nodes()[0]
    free_mib = (numastat.read_memory(draw.root, node)[1] or 0) >> 20
    hog = Pod(f"-e 60000000 -m {free_mib + draw.count(20, 60)} -n {node}")
    return [draw.pinned_on(node, f"-c {draw.count(8, 32)}"), hog]


def _shared_core(draw: Draw) -> list[Pod]:
    own, sibling = draw.random.sample(list(draw.random.choice([c for c in draw.machine.cores if len(c) > 1])), 2)
    loads = draw.between(0.1, 0.5), draw.between(0.3, 0.9)
    victim, neighbour = (draw.steady(load, 1, 20_000) for load in loads)
    return [_pinned(own, victim), Pod(neighbour, cpus=str(sibling), guaranteed=bool(draw.number % 2))]


def _healthy(draw: Draw) -> list[Pod]:
    """Twelve kinds in turn. Several look alarming to a simpler rule."""
    load, threads = draw.between(0.1, 0.5), draw.count(2, 8)
    steady = Pod(draw.steady(load, threads))
    kinds = (
        [steady],
        [replace(steady, limit=round(load * draw.between(1.5, 3), 2))],
        [replace(steady, pod_limit=round(load * draw.between(2, 3), 2))],
        [Pod("-t 1")],
        [Pod("-t 1", limit=draw.between(1.2, 2))],
        [Pod(draw.steady(draw.between(0.2, 2) / 100, threads), limit=0.1)],
        [Pod(draw.steady(draw.between(0.1, 0.4) / 100, 1, 9000), limit=0.1)],
        [Pod(draw.bursty(load, load / 2, threads))],
        [Pod(draw.bursty(load, load / 3, threads), limit=round(3 * load, 2))],
        [Pod(draw.steady(load, 1), affinity=draw.cpu())],
        [Pod(f"{draw.steady(load, 2)} -m {draw.count(100, 300)}")],
        [steady, Pod(f"-t {threads}", limit=draw.between(0.1, 0.3))],
    )
    return kinds[draw.number % len(kinds)]


def _several_nodes(machine: Machine) -> bool:
    return sum(1 for node in machine.numa_nodes.values() if node.cpus and node.memory_bytes) > 1


def _small_nodes(machine: Machine) -> bool:
    """Filling a node of a real server would take minutes, and hurt whatever else runs there."""
    return _several_nodes(machine) and (machine.memory_bytes or 0) <= 16 << 30


SCENES = {
    "low-limit": Scene(Rule.LIMIT_TOO_LOW, _low_limit),
    "bursts": Scene(Rule.BURSTS_THROTTLED, bursts_under_limit),
    "parent-quota": Scene(Rule.THROTTLED_BY_PARENT, _parents_quota),
    "noisy-neighbour": Scene(Rule.CPU_CONTENTION, _noisy_neighbour),
    "narrow-affinity": Scene(Rule.NARROW_AFFINITY, _narrow_affinity),
    "migration": Scene(Rule.CPU_MIGRATION, _migration),
    "remote-memory": Scene(Rule.REMOTE_MEMORY, _remote_memory, _several_nodes),
    "full-node": Scene(Rule.NUMA_NODE_FULL, _full_node, _small_nodes),
    "shared-core": Scene(Rule.CORE_SHARED, _shared_core, lambda machine: any(len(c) > 1 for c in machine.cores)),
    HEALTHY: Scene(None, _healthy),
}
