"""What the kubelet's PodResources service tells. It knows no UIDs, no requests and no plain init containers."""

from __future__ import annotations

from dataclasses import dataclass

from numaward.model.decision import MemoryBlock, PlacedPod, PluginDevice
from numaward.model.idset import IdSet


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
