"""What the allocator publishes. It is immutable, so a reader takes no lock."""

from __future__ import annotations

from dataclasses import dataclass

from numaward.model.allocation import Allocation, Owner
from numaward.model.idset import IdSet
from numaward.model.settings import KubeletSettings
from numaward.placement.state import NodeState


@dataclass(frozen=True)
class AllocatorState:
    revision: int  # grows with every change; it starts again with the agent
    owner: Owner
    owner_reason: str
    settings: KubeletSettings  # in force: the agent's policy or the kubelet's
    allocations: tuple[Allocation, ...]  # oldest first; inactive while the owner is the kubelet
    node: NodeState | None  # what dry runs are decided against
    node_problem: str | None  # why there is no `node`
    shared_cpus: IdSet | None  # None where it is not known
    ledger_problem: str | None  # why real allocations fail
    warnings: tuple[str, ...]  # such as allocations on CPUs that have gone offline, a sentence each
