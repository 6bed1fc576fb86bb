"""Whether the kubelet would accept the checkpoints that it finds, and which must go before it starts."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from numaward.model.gaps import Gap
from numaward.model.idset import IdSet
from numaward.model.pod import CPU, MEMORY
from numaward.model.preflight import Concern, PresentNode, Proposal
from numaward.model.quantity import ZERO, Quantity
from numaward.model.settings import CpuCheckpoint, KubeletSettings, MemoryCheckpoint
from numaward.placement import capacity
from numaward.placement.gates import gate_is_on
from numaward.placement.policy import CpuOption
from numaward.placement.preflight.settings_faults import as_concern
from numaward.placement.startup import check_cpu_checkpoint, reserved_memory_by_node
from numaward.placement.state import NodeSetup

CPU_FILE, MEMORY_FILE = "cpu_manager_state", "memory_manager_state"
_RESTS_ON = {
    "checkpoint_cpus": "cpuManagerPolicyOptions",  # a strict reservation leaves CPUs out of the checkpoint
    "checkpoint_reserved_cpus": "reservedSystemCPUs",
    "memory_checkpoint_policy": "memoryManagerPolicy",
    "memory_checkpoint_sizes": "reservedMemory",
}


@dataclass(frozen=True)
class CheckpointVerdict:
    file: str
    blocker: Concern | None = None
    unchecked: Gap | None = None
    must_go: bool = False


def judge_checkpoints(present: PresentNode, wanted: KubeletSettings, setup: NodeSetup) -> Iterator[CheckpointVerdict]:
    """A verdict on the CPU and the memory checkpoint. `setup` has as much of `wanted` as the kubelet accepts."""
    cpus, memory = present.cpu_checkpoint, present.memory_checkpoint
    for file, found, blocker, bearing in (
        (CPU_FILE, cpus, _cpu_blocker(cpus, wanted, setup) if cpus else None, _cpu_settings),
        (MEMORY_FILE, memory, _memory_blocker(memory, wanted, setup) if memory else None, _memory_settings),
    ):
        if file in present.malformed_checkpoints:
            blocker = Concern("checkpoint_malformed", f"{file} is damaged", _way_out(file))
        if found or blocker:
            edited = not blocker and isinstance(found, CpuCheckpoint) and not found.checksum_holds
            gap = Gap("checkpoint_edited", file) if edited else None
            yield CheckpointVerdict(file, blocker, unchecked=gap, must_go=blocker is not None)
        elif present.has_kubelet:
            gap = Gap("checkpoint_unreadable", file)
            changes = present.settings is None or bearing(present.settings) != bearing(wanted)
            yield CheckpointVerdict(file, unchecked=gap, must_go=changes)


def without_assumed(verdict: CheckpointVerdict, proposal: Proposal) -> CheckpointVerdict:
    """The verdict without a blocker that rests on an assumed setting, or that the distribution sees to."""
    code = verdict.blocker.code if verdict.blocker else ""
    if code == "checkpoint_policy" and proposal.clears_cpu_checkpoint:
        return replace(verdict, blocker=None)
    return CheckpointVerdict(verdict.file) if _RESTS_ON.get(code) in proposal.assumed_fields else verdict


def _cpu_blocker(checkpoint: CpuCheckpoint, wanted: KubeletSettings, setup: NodeSetup) -> Concern | None:
    refusal = check_cpu_checkpoint(setup, checkpoint)
    substituted = setup.settings.reserved_cpus != wanted.reserved_cpus
    if refusal is None or (substituted and refusal.code == "checkpoint_reserved_cpus"):
        return None
    return as_concern(refusal)


def _memory_blocker(checkpoint: MemoryCheckpoint, wanted: KubeletSettings, setup: NodeSetup) -> Concern | None:
    if not gate_is_on("MemoryManager", wanted, setup.release):
        return None
    if checkpoint.policy.lower() != wanted.memory_policy.lower():  # a wrong spelling has a blocker of its own
        problem = (
            f'the memory checkpoint is of policy "{checkpoint.policy}", and the new one is "{wanted.memory_policy}"'
        )
        return Concern("memory_checkpoint_policy", problem, _way_out(MEMORY_FILE))
    if setup.policy.static_memory and checkpoint.nodes:
        for difference in _memory_differences(checkpoint, setup):
            return Concern("memory_checkpoint_sizes", f"the memory checkpoint {difference}", _way_out(MEMORY_FILE))
    return None


def _memory_differences(checkpoint: MemoryCheckpoint, setup: NodeSetup) -> Iterator[str]:
    """The differences that fail `areMachineStatesEqual`. It compares to the byte, so a new kernel can be enough."""
    if set(checkpoint.nodes) != set(setup.view.nodes):
        yield f"knows NUMA nodes {IdSet(checkpoint.nodes)}, and the machine has {setup.all_nodes}"
        return
    reserved = reserved_memory_by_node(setup.settings)
    for node_id, node in setup.view.nodes.items():
        totals, tables = capacity.huge_page_bytes(node.huge_pages), checkpoint.nodes[node_id].tables
        totals[MEMORY] = node.memory_bytes
        if set(tables) != set(totals):
            yield f"has other sizes of huge page on node {node_id} than the machine"
            return
        for resource, table in tables.items():
            for what, was, becomes in (
                ("in all", table.total, totals[resource]),
                ("reserved", table.system_reserved, reserved.get((node_id, resource), ZERO).units),
            ):
                if was != becomes:
                    old, new = Quantity.of(was), Quantity.of(becomes)
                    yield f"has {old} of {resource} {what} on node {node_id}, and the kubelet would find {new}"


def _cpu_settings(settings: KubeletSettings) -> object:
    """The settings whose change makes a CPU checkpoint stale."""
    reserved = settings.reserved_cpus, settings.kube_reserved.get(CPU), settings.system_reserved.get(CPU)
    return settings.cpu_policy == "static" and (reserved, settings.cpu_options.get(CpuOption.STRICT_RESERVATION))


def _memory_settings(settings: KubeletSettings) -> object:
    return settings.memory_policy == "Static" and settings.reserved_memory


def _way_out(file: str) -> str:
    return f"drain the node, stop the kubelet and remove {file} from its folder"
