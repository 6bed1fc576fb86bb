"""What the generator must know of a machine to pick interesting sizes. Not the kubelet's view of it."""

from __future__ import annotations

from dataclasses import dataclass

from numaward.model.machine import Machine

PAGE_NAMES = {2: "hugepages-2Mi", 1024: "hugepages-1Gi"}  # by page size in MiB


@dataclass(frozen=True)
class Outline:
    cores: list[list[int]]
    sockets: int
    l3_size: int
    node_cpus: dict[int, list[int]]
    has_distances: bool
    node_mib: dict[int, int]  # without huge pages; empty if the capture does not say
    node_pages: dict[int, int]  # page size in MiB -> pages on the richest node

    @classmethod
    def of(cls, machine: Machine) -> Outline:
        nodes = machine.numa_nodes.values()
        richest = {mib: max(node.huge_pages.get(mib << 20, 0) for node in nodes) for mib in PAGE_NAMES}
        return cls(
            cores=[list(core) for core in machine.cores],
            sockets=len(machine.sockets),
            l3_size=max(map(len, machine.l3_caches), default=4),
            node_cpus={node.id: list(node.cpus) for node in nodes},
            has_distances=all(node.distance_row for node in nodes),
            node_mib={
                node.id: (node.memory_bytes - sum(size * count for size, count in node.huge_pages.items())) >> 20
                for node in nodes
                if node.memory_bytes is not None and machine.has_node_directory
            },
            node_pages={mib: pages for mib, pages in richest.items() if pages},
        )

    @property
    def cpus(self) -> list[int]:
        return sorted(cpu for core in self.cores for cpu in core)

    @property
    def threads(self) -> int:
        return max(map(len, self.cores))

    @property
    def node_size(self) -> int:
        return max(map(len, self.node_cpus.values()))
