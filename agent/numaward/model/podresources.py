"""What the kubelet's PodResources service tells. It knows no UIDs, no requests and no plain init containers."""

from __future__ import annotations

from dataclasses import dataclass

from numaward.model.decision import MemoryBlock, PlacedPod, PluginDevice
from numaward.model.idset import IdSet
from numaward.model.pod import PodRef


@dataclass(frozen=True)
class Allocatable:
    """What the kubelet may hand out, whether or not it is in use."""

    cpus: IdSet  # empty unless its CPU policy is static
    devices: tuple[PluginDevice, ...] = ()
    memory: tuple[MemoryBlock, ...] = ()  # empty unless its memory policy is Static


@dataclass(frozen=True)
class PodResources:
    allocatable: Allocatable
    pods: tuple[PlacedPod, ...] = ()


@dataclass(frozen=True)
class SeenPod:
    """A pod that has a cgroup."""

    ref: PodRef  # with its UID, and a namespace and name if a log names it
    guaranteed: bool
    alive: bool  # its sandbox or a container has a cgroup
    started: frozenset[str] = frozenset()  # the containers that have a log link
    ended: frozenset[str] = frozenset()  # those of them that have no cgroup


@dataclass(frozen=True)
class Census:
    """What cgroups and log links add to that."""

    pods: tuple[SeenPod, ...] = ()
    shared_cpus: IdSet | None = None  # the cpuset in force on a container that cannot have CPUs of its own
