"""What the allocator publishes, and how that follows from its inputs. It is immutable, so a reader takes no lock."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace

from numaward.model.allocation import Allocation, HolderKind, Owner
from numaward.model.errors import FailedPrecondition
from numaward.model.gaps import Gap, Unknown
from numaward.model.idset import IdSet
from numaward.model.kubelet import KubeletFacts
from numaward.model.machine import Machine
from numaward.model.pod import PodRef
from numaward.model.settings import KubeletSettings
from numaward.placement.policy import StartupRefusal
from numaward.placement.state import NodeState
from numaward.state.agent import agent_state
from numaward.state.decisions import DeviceOffer
from numaward.state.kubelet.node import KubeletState, kubelet_state, version_gaps
from numaward.state.ownership import choose_owner, enforcement_blocker, known_static

_KUBELET_UNFIT = "the kubelet's settings, as found or named by --kubelet-config, do not suit this machine: {}"
_LEDGER_UNREADABLE = Gap(
    "ledger_unreadable", unknowns=frozenset((Unknown.HELD_CPUS, Unknown.HELD_MEMORY, Unknown.HELD_DEVICES))
)


@dataclass(frozen=True)
class Enforcement:
    """What `--enforce` has brought about."""

    active: bool = False  # the runtime asks the agent about each new container
    refusing: bool = False  # a pod that cannot be aligned does not start
    warnings: tuple[str, ...] = ()


@dataclass(frozen=True)
class AllocatorState:
    revision: int  # grows with every change; it starts again with the agent
    owner: Owner
    owner_reason: str
    settings: KubeletSettings  # in force: the agent's policy or the kubelet's
    allocations: tuple[Allocation, ...]  # oldest first; inactive while the owner is the kubelet
    node: NodeState | None  # what dry runs are decided against
    node_problem: str | None  # why there is no `node`
    ledger_problem: str | None  # why real allocations fail
    complete: bool  # everything that holds CPUs is known; if not, `node` overstates what is free
    devices: DeviceOffer
    allocation_gaps: Mapping[str, tuple[Gap, ...]]  # by allocation id, such as CPUs that have gone offline
    version_warnings: tuple[Gap, ...] = ()
    kubelet_version: str | None = field(default=None, compare=False)
    kubelet: KubeletState | None = field(default=None, compare=False)  # whoever the owner is; None without one
    enforcement_blocker: str | None = field(default=None, compare=False)  # why no container may be changed
    static_kubelet: bool = field(default=False, compare=False)  # known to be, and not only feared
    enforcement: Enforcement = Enforcement()

    @property
    def shared_cpus(self) -> IdSet | None:
        """The shared pool, or None where it is not known."""
        return self.node.shared_cpus if self.node and self.complete else None

    @property
    def warnings(self) -> tuple[str, ...]:
        gaps = (gap for gaps in self.allocation_gaps.values() for gap in gaps)
        return (*map(str, (*self.version_warnings, *gaps)), *self.enforcement.warnings)

    @property
    def agent_places_pods(self) -> bool:
        """Beside any kubelet, the agent's decisions are only advice unless it enforces them."""
        return self.kubelet is None or self.enforcement.active

    def enforces(self, allocation: Allocation) -> bool:
        """Whether the allocation is applied. What a caller holds is only advice."""
        return self.owner is Owner.AGENT and allocation.holder.kind is not HolderKind.CALLER

    def usable_node(self) -> NodeState:
        if self.node is None:
            raise FailedPrecondition(self.node_problem)
        return self.node

    def really_placing(self) -> tuple[NodeState, DeviceOffer]:
        """The node of whoever really places pods, with its pods named as users know them."""
        if self.kubelet and not self.agent_places_pods:
            if isinstance(self.kubelet.node, StartupRefusal):
                raise FailedPrecondition(_KUBELET_UNFIT.format(self.kubelet.node.message))
            return self.kubelet.node, self.kubelet.devices
        named = [replace(each.placed, ref=each.pod or PodRef("", f"allocation {each.id}")) for each in self.allocations]
        return replace(self.usable_node(), pods={pod.ref: pod for pod in named}), self.devices

    def without(self, ids: Collection[str]) -> AllocatorState:
        node = self.node
        if node and self.owner is Owner.AGENT:
            for allocation in self.allocations:
                if allocation.id in ids:
                    node = node.without_pod(allocation.request.ref)
        kept = tuple(each for each in self.allocations if each.id not in ids)
        return replace(
            self,
            node=node,
            allocations=kept,
            allocation_gaps={k: v for k, v in self.allocation_gaps.items() if k not in ids},
        )

    def updated(self, changed: Collection[Allocation]) -> AllocatorState:
        """The state with these allocations' new lifetimes or holders, which leave the node as it is."""
        by_id = {each.id: each for each in changed}
        return replace(self, allocations=tuple(by_id.get(each.id, each) for each in self.allocations))

    def with_placed(self, changed: Collection[Allocation]) -> AllocatorState:
        """The state with these allocations, which are new or whose containers have changed."""
        node = self.node
        if node and self.owner is Owner.AGENT:
            for allocation in changed:  # all first, since a CPU may pass from one to another
                node = node.without_pod(allocation.request.ref)
            for allocation in changed:
                node = node.with_pod(allocation.placed)
        by_id = {each.id: each for each in changed}
        allocations = {each.id: each for each in self.allocations} | by_id
        allocation_gaps = {k: v for k, v in self.allocation_gaps.items() if k not in by_id}
        return replace(self, node=node, allocations=tuple(allocations.values()), allocation_gaps=allocation_gaps)


def build_state(
    machine: Machine,
    policy: KubeletSettings,
    kubelet: KubeletFacts,
    override: Owner | None,
    allocations: tuple[Allocation, ...] | None,
) -> AllocatorState:
    """The state at revision 0. `allocations` is None while the ledger cannot be read."""
    ownership = choose_owner(kubelet, override)
    node, allocation_gaps = agent_state(machine, policy, allocations or ())
    of_kubelet = kubelet_state(machine, kubelet) if kubelet.present or ownership.owner is Owner.KUBELET else None
    if of_kubelet and ownership.owner is Owner.KUBELET:
        settings, node, complete, devices = (
            of_kubelet.settings,
            of_kubelet.node,
            of_kubelet.complete,
            of_kubelet.devices,
        )
        problem = _KUBELET_UNFIT
    else:
        settings, complete = policy, allocations is not None
        devices = DeviceOffer.AGENT_BESIDE_KUBELET if kubelet.present else DeviceOffer.AGENT
        problem = "the agent's --policy does not suit this machine: {}"
        if not complete and isinstance(node, NodeState):
            node = replace(node, unchecked=(_LEDGER_UNREADABLE, *node.unchecked))
    return AllocatorState(
        revision=0,
        owner=ownership.owner,
        owner_reason=str(ownership),
        settings=settings,
        allocations=allocations or (),
        node=None if isinstance(node, StartupRefusal) else node,
        node_problem=problem.format(node.message) if isinstance(node, StartupRefusal) else None,
        ledger_problem=None,
        complete=complete,
        devices=devices,
        allocation_gaps=allocation_gaps,
        version_warnings=version_gaps(kubelet),
        kubelet_version=kubelet.version,
        kubelet=of_kubelet,
        enforcement_blocker=enforcement_blocker(kubelet, override),
        static_kubelet=bool(known_static(kubelet)),
    )
