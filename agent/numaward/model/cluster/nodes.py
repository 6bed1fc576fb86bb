"""A node as the scheduler knows it, and how the scheduler is told to choose among nodes."""

from __future__ import annotations

from dataclasses import dataclass, field
from enum import StrEnum

from numaward.model.cluster.constraints import Labels, Taint
from numaward.model.pod import Amounts


@dataclass(frozen=True)
class Node:
    name: str
    labels: Labels = field(default_factory=dict)
    taints: tuple[Taint, ...] = ()
    unschedulable: bool = False
    allocatable: Amounts = field(default_factory=dict)
    memory_bytes: int | None = None  # its capacity
    has_manifest: bool = True  # else its labels and taints are not known


class Scoring(StrEnum):
    LEAST_ALLOCATED = "LeastAllocated"
    MOST_ALLOCATED = "MostAllocated"  # in place of LeastAllocated
    LEAST_NUMA_NODES = "LeastNUMANodes"  # in addition to it
