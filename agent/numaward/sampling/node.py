"""Reads once, for a command, the state that a running agent keeps current."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from numaward.host.root import Root
from numaward.host.snapshot import is_snapshot
from numaward.host.topology import read_machine
from numaward.model.allocation import NRI, Allocation
from numaward.model.errors import FailedPrecondition, InputError, ResourceExhausted
from numaward.model.explanation import Explanation
from numaward.model.gaps import Gap
from numaward.model.kubelet import KubeletFacts
from numaward.model.machine import Machine
from numaward.model.pod import Pod
from numaward.model.settings import DEFAULT_POLICY, KubeletSettings
from numaward.paths import SYSTEM_STATE, default_state_dir
from numaward.placement.policy import StartupRefusal
from numaward.placement.releases import release_of
from numaward.placement.startup import as_release
from numaward.placement.state import NodeState
from numaward.sampling.kubelet import KubeletReader
from numaward.state.explaining import explain_pod
from numaward.state.published import AllocatorState, Enforcement, build_state
from numaward.store.ledger import LedgerError
from numaward.store.ledger_copy import read_ledger
from numaward.store.snapshot_parts import stored_allocations, stored_enforcement, stored_policy


@dataclass(frozen=True)
class NodeReading:
    machine: Machine
    kubelet: KubeletFacts
    state: AllocatorState
    may_be_enforced: bool = False  # the agent has pinned pods here, and did not say whether it still does

    def usable_node(self) -> NodeState:
        """The node of whoever really places pods. Raises InputError."""
        try:
            return self.state.really_placing()[0]
        except FailedPrecondition as error:
            raise InputError(str(error)) from None

    def explain(self, pod: Pod, running: Sequence[Pod] | None = None, node_name: str = "") -> Explanation:
        """The agent's answer. Without a kubelet, `running` also says what is placed. Raises InputError."""
        gaps = [Gap("may_be_enforced")] if self.may_be_enforced else []
        try:
            return explain_pod(self.state, pod, running, gaps, replay=not self.kubelet.present, node_name=node_name)
        except (FailedPrecondition, ResourceExhausted) as error:
            raise InputError(str(error)) from None


def read_node(
    root: Root,
    *,
    kubelet_config: Sequence[Path] = (),
    kubelet_version: str | None = None,
    policy: KubeletSettings | None = None,
    state_dir: Path | None = None,
) -> NodeReading:
    """`policy` and `state_dir` are the agent's own. Raises InputError."""
    machine, reader = read_machine(root), KubeletReader(root, kubelet_config, kubelet_version)
    kubelet, allocations = reader.read(), _allocations(root, state_dir)
    state = build_state(machine, policy or stored_policy(root) or DEFAULT_POLICY, kubelet, None, allocations)
    if kubelet_version and state.node and not (kubelet.present or state.allocations):
        node = as_release(state.node, release_of(kubelet_version))  # a bare machine stands in for such a kubelet
        if isinstance(node, StartupRefusal):
            raise InputError(f"the policy does not suit kubelet {kubelet_version}: {node.message}")
        state = replace(state, node=node)
    enforcement = stored_enforcement(root)
    pinned = any(each.holder == NRI for each in state.allocations) and not state.static_kubelet
    state = replace(state, enforcement=enforcement or Enforcement())
    return NodeReading(machine, kubelet, state, pinned and kubelet.present and enforcement is None)


def _allocations(root: Root, state_dir: Path | None) -> tuple[Allocation, ...] | None:
    """What the node's agent holds. None if it has a ledger that cannot be read."""
    if is_snapshot(root):
        return stored_allocations(root)
    folder = state_dir or (
        default_state_dir() if root.live else root.path and root.path / SYSTEM_STATE.relative_to("/")
    )
    try:
        return tuple(read_ledger(folder) or ()) if folder else ()
    except LedgerError:
        return None
