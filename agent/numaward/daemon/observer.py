"""Adds to a sample of the node the rest of what diagnosis reads at one moment."""

from __future__ import annotations

from numaward.daemon.thread_counters import workloads
from numaward.host import kernel
from numaward.host.interrupts import read_interrupts
from numaward.host.memory_events import read_memory_use
from numaward.host.root import Root
from numaward.model.idset import IdSet
from numaward.model.observation import MemoryUse, Observation, PlacementFacts
from numaward.model.samples import NodeSample


def observation_of(
    root: Root, sample: NodeSample, placement: PlacementFacts, *, interrupts: bool = True
) -> Observation:
    return Observation(
        sample,
        boot_id=kernel.read_boot_id(root),
        kernel_release=kernel.read_release(root),
        bandwidth_slice_us=kernel.read_bandwidth_slice(root),
        placement=placement,
        memory=_bound_memory(root, sample),
        interrupts=read_interrupts(root) if interrupts else {},
    )


def _bound_memory(root: Root, sample: NodeSample) -> dict[str, MemoryUse]:
    if sample.mounts is None:
        return {}
    everywhere = IdSet(node for node, figures in sample.numa_nodes.items() if figures.total_bytes != 0)
    bound = (group for group in workloads(sample) if group.mems and not everywhere <= group.mems)
    return {group.path: read_memory_use(root, sample.mounts, group.path) for group in bound}
