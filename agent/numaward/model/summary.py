"""A node in one line: its shape, its kubelet, and the room that it has left."""

from dataclasses import dataclass

from numaward.model.samples import KubeletSummary
from numaward.model.wording import counted


@dataclass(frozen=True)
class NodeSummary:
    cpus: int
    numa_nodes: int
    gpus: int
    kubelet: KubeletSummary | None = None
    free_exclusive_cpus: int | None = None
    largest_pod_cpus: int | None = None  # the most exclusive CPUs that a new pod would get on one NUMA node
    agent_version: str | None = None  # None where no agent was asked
    problems: tuple[str, ...] = ()  # the agent's own

    @property
    def shape(self) -> str:
        """What nodes that decide alike have in common."""
        parts = [f"{counted(self.cpus, 'CPU')} on {counted(self.numa_nodes, 'NUMA node')}"]
        parts += [counted(self.gpus, "GPU")] if self.gpus else []
        if kubelet := self.kubelet:
            parts.append(f"CPU policy {kubelet.cpu_policy}, topology policy {kubelet.topology_policy}")
        return ", ".join(parts)
