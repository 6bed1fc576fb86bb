"""Reads a node once, for the commands that take --root and run no agent."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from numaward.host.root import Root
from numaward.host.topology import read_machine
from numaward.model.decision import PluginDevice
from numaward.model.explanation import Explanation
from numaward.model.kubelet import KubeletFacts
from numaward.model.machine import Machine
from numaward.model.pod import Pod
from numaward.model.settings import DEFAULT_POLICY, KubeletSettings
from numaward.placement.startup import StartupRefusal
from numaward.placement.state import NodeState
from numaward.sampling.kubelet import KubeletReader
from numaward.state.agent import agent_state
from numaward.state.decisions import DeviceOffer, qualified_explanation
from numaward.state.given_pods import with_replayed, with_requests
from numaward.state.kubelet.node import devices_of, kubelet_state
from numaward.state.published import build_state
from numaward.store.snapshot_parts import stored_allocations, stored_policy


@dataclass(frozen=True)
class NodeReading:
    machine: Machine
    kubelet: KubeletFacts
    settings: KubeletSettings  # in force for whoever really places pods: a kubelet of any policy, if there is one
    found: NodeState | StartupRefusal  # its state, without `pods`
    offer: DeviceOffer
    pods: Sequence[Pod] | None

    @property
    def devices(self) -> tuple[PluginDevice, ...]:
        """The kubelet's advertised ones, else the machine's GPUs."""
        return devices_of(self.machine, self.kubelet)

    def explain(self, pod: Pod) -> Explanation:
        """As the agent would, doubts about this pod's devices included. Raises StartupRefusal or BudgetExceeded."""
        if isinstance(self.found, StartupRefusal):
            raise self.found
        node = with_replayed(self.found, self.pods, pod.ref) if self.pods and not self.kubelet.present else self.found
        return qualified_explanation(with_requests(node, self.pods, pod.ref), self.offer, pod)


def read_node(
    root: Root,
    *,
    kubelet_config: Sequence[Path] = (),
    policy: KubeletSettings | None = None,
    pods: Sequence[Pod] | None = None,
    kubelet_version: str | None = None,
) -> NodeReading:
    """`policy`, and a snapshot's ledger, count only where there is no kubelet. Raises InputError."""
    machine = read_machine(root)
    reader = KubeletReader(root, kubelet_config, kubelet_version)
    kubelet = reader.current(reader.configured())
    if kubelet.present:
        live = kubelet_state(machine, kubelet)
        return NodeReading(machine, kubelet, live.settings, live.node, live.devices, pods)
    settings = policy or stored_policy(root) or DEFAULT_POLICY
    node, _ = agent_state(machine, settings, ())
    if isinstance(node, NodeState) and (allocations := stored_allocations(root)):
        node, _ = build_state(machine, settings, kubelet, None, allocations).really_placing()
    return NodeReading(machine, kubelet, settings, node, DeviceOffer.AGENT, pods)
