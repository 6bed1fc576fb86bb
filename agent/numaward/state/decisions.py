"""Placement's decisions, with the gaps that depend on the pod: about devices, and about others' requests."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from enum import Enum, auto

from numaward.model.decision import Decision, ResourceHints
from numaward.model.errors import ResourceExhausted
from numaward.model.gaps import UNKNOWN_REQUESTS, Gap
from numaward.model.pod import Pod, is_extended
from numaward.model.quantity import ZERO
from numaward.model.wording import some
from numaward.placement.admission import Admitted, admit, list_hints
from numaward.placement.policy import CpuOption, TopologyPolicy
from numaward.placement.refusal import OUT_OF
from numaward.placement.search import BudgetExceeded
from numaward.placement.state import NodeState
from numaward.state.undecided import settled


class DeviceOffer(Enum):
    """Whose devices a node has."""

    AGENT = auto()
    AGENT_BESIDE_KUBELET = auto()  # which hands the same GPUs out too
    KUBELET = auto()  # as its plugins advertise them
    GUESSED = auto()  # the machine's GPUs stand in for those


def decide(node: NodeState, offer: DeviceOffer, pod: Pod) -> tuple[Decision, NodeState]:
    """The decision and the node after it."""
    with within_budget():
        outcome = admit(node, pod)
    return qualified(outcome.decision, node, offer, pod), outcome.node if isinstance(outcome, Admitted) else node


def hints(node: NodeState, pod: Pod, limit: int) -> tuple[ResourceHints, ...]:
    with within_budget():
        listed = list_hints(node, pod, limit)
    absent = [name for name in _device_resources(pod) if node.setup.allocatable.get(name) == ZERO]
    return (*listed, *(ResourceHints(None, name, (), truncated=False) for name in absent))


def qualified(decision: Decision, node: NodeState, offer: DeviceOffer, pod: Pod) -> Decision:
    """The decision with just the gaps that bear on it, or `undecided` if one of them could turn it round."""
    return settled(_with_pod_gaps(decision, node, offer, pod), node, pod)


def _with_pod_gaps(decision: Decision, node: NodeState, offer: DeviceOffer, pod: Pod) -> Decision:
    policy = node.setup.policy
    if not (policy.static_memory or pod.resources is not None or CpuOption.BY_UNCORE_CACHE in policy.cpu_options):
        # The releases place such a pod alike.
        decision = replace(
            decision, unchecked=tuple(gap for gap in decision.unchecked if gap.code != "version_unknown")
        )
    if pod.claims:
        decision = with_unchecked(decision, Gap("claims_not_modelled", some(pod.claims)))
    if decision.admitted:
        return with_unchecked(decision, *device_gaps(node, offer, pod))
    if not str(decision.reason).startswith(OUT_OF):  # a manager refused it, and those checks come later
        decision = replace(decision, unchecked=tuple(gap for gap in decision.unchecked if gap != UNKNOWN_REQUESTS))
    # A plugin's choice for one container can leave the next one short.
    swayed = offer is DeviceOffer.GUESSED or (offer is DeviceOffer.KUBELET and len(pod.containers) > 1)
    gaps = [_gap(node, offer, pod, name) for name in _device_resources(pod) if swayed and name in node.setup.devices]
    return with_unchecked(decision, *filter(None, gaps))


def device_gaps(node: NodeState, offer: DeviceOffer, pod: Pod) -> Iterator[Gap]:
    return filter(None, (_gap(node, offer, pod, resource) for resource in _device_resources(pod)))


def with_unchecked(decision: Decision, *gaps: Gap) -> Decision:
    return replace(decision, unchecked=(*decision.unchecked, *gaps)) if gaps else decision


def _gap(node: NodeState, offer: DeviceOffer, pod: Pod, resource: str) -> Gap | None:
    if resource not in node.setup.devices:
        return Gap("devices_unknown", resource)
    if offer is DeviceOffer.AGENT_BESIDE_KUBELET:
        return Gap("devices_not_followed", resource)
    if offer is DeviceOffer.GUESSED:
        return Gap("devices_guessed", resource)
    free = node.free_devices(resource)
    asked = min(size.units for each in pod.containers if (size := each.resources.limits.get(resource)))
    if offer is DeviceOffer.AGENT or len(free) <= asked:
        return None
    places = {device.numa_nodes for device in free}
    confined = node.setup.policy.topology is TopologyPolicy.SINGLE_NUMA_NODE and all(len(p) == 1 for p in places)
    return Gap("device_ids_may_differ" if confined or len(places) == 1 else "device_nodes_may_differ", resource)


def _device_resources(pod: Pod) -> list[str]:
    asked = {name for each in pod.containers for name, size in each.resources.limits.items() if size}
    return sorted(filter(is_extended, asked))


@contextmanager
def within_budget() -> Iterator[None]:
    try:
        yield
    except BudgetExceeded as error:
        raise ResourceExhausted(str(error)) from None
