"""Placement's answers, with what placement cannot know: which device resources this agent has. Pure."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

from numaward.daemon.agent_state import GPU_RESOURCES
from numaward.daemon.allocator_errors import ResourceExhausted
from numaward.model.decision import Cause, CauseCode, Decision, ResourceHints
from numaward.model.pod import Pod, is_extended
from numaward.placement.admission import Admitted, admit, list_hints
from numaward.placement.merge import BudgetExceeded
from numaward.placement.state import NodeState


@dataclass(frozen=True)
class DeviceOffer:
    offered: frozenset[str] = frozenset()  # resources that placement can assign
    fitted: frozenset[str] = frozenset()  # GPU resources whose hardware the machine has
    second_owner: bool = False  # a kubelet hands the same GPUs out too


def decide(node: NodeState, offer: DeviceOffer, pod: Pod) -> tuple[Decision, NodeState]:
    """The decision and the node after it.

    The kubelet passes over a resource that it lacks, because the scheduler never sends it such a pod. Our callers have
    no scheduler, and would take "admitted" to mean that they got the device.
    """
    if resource := _absent_gpu(offer, pod):
        message = f"the pod asks for {resource}, and this machine has no such GPU"
        cause = Cause(CauseCode.INSUFFICIENT, resource)
        return Decision(False, node.shared_cpus, (), f"OutOf{resource}", message, cause, node.unchecked), node
    with _within_budget():
        outcome = admit(node, pod)
    if not isinstance(outcome, Admitted):
        return outcome.decision, node
    return with_unchecked(outcome.decision, *device_gaps(offer, pod)), outcome.node


def hints(node: NodeState, offer: DeviceOffer, pod: Pod, limit: int) -> tuple[ResourceHints, ...]:
    with _within_budget():
        listed = list_hints(node, pod, limit)
    absent = _absent_gpu(offer, pod)
    return (*listed, ResourceHints(None, absent, (), truncated=False)) if absent else listed


def device_gaps(offer: DeviceOffer, pod: Pod) -> Iterator[str]:
    for resource in _device_resources(pod):
        if resource not in offer.offered:
            yield f"{resource}: the agent knows of no such devices here, so none were assigned or aligned."
        elif offer.second_owner:
            yield f"{resource}: the kubelet gives its pods GPUs by its own books, which the agent does not follow."


def with_unchecked(decision: Decision, *gaps: str) -> Decision:
    return replace(decision, unchecked=(*decision.unchecked, *gaps)) if gaps else decision


def _device_resources(pod: Pod) -> list[str]:
    return sorted(name for name, amount in pod.effective_request.items() if amount and is_extended(name))


def _absent_gpu(offer: DeviceOffer, pod: Pod) -> str | None:
    absent = set(GPU_RESOURCES.values()) - offer.offered - offer.fitted
    return next((resource for resource in _device_resources(pod) if resource in absent), None)


@contextmanager
def _within_budget() -> Iterator[None]:
    try:
        yield
    except BudgetExceeded as error:
        raise ResourceExhausted(str(error)) from None
