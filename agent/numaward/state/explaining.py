"""The answer to `explain`, for the running agent and for a command that reads the node by itself."""

from collections.abc import Sequence
from dataclasses import replace
from functools import reduce

from numaward.model.decision import UNDECIDED
from numaward.model.explanation import Explanation, PinFault, PinFaultCode
from numaward.model.gaps import Gap
from numaward.model.pod import PIN_ANNOTATION, Pod, Qos
from numaward.model.wording import some
from numaward.placement.explain.account import explain
from numaward.placement.refusal import OUT_OF
from numaward.placement.state import NodeState
from numaward.state.decisions import qualified, with_unchecked, within_budget
from numaward.state.given_pods import with_replayed, with_requests
from numaward.state.pod_status import with_status
from numaward.state.published import AllocatorState


def explain_pod(
    state: AllocatorState,
    pod: Pod,
    running: Sequence[Pod] | None,
    gaps: Sequence[Gap] = (),
    *,
    replay: bool = False,
    node_name: str = "",
) -> Explanation:
    """What whoever really places pods would do. With `replay`, the `running` pods are placed on the node first.

    Raises FailedPrecondition or ResourceExhausted.
    """
    node, offer = state.really_placing()
    with within_budget():
        node = with_requests(with_replayed(node, running, pod.ref) if replay and running else node, running, pod.ref)
        explanation = (
            _under_nri(node, pod, state.enforcement.refusing) if state.enforcement.active else explain(node, pod)
        )
        decision = qualified(explanation.decision, _without_namesake(node, pod), offer, pod)
        if decision.reason == UNDECIDED:
            explanation = Explanation(decision, f"Cannot tell: {decision.message}.")
        explanation = replace(explanation, decision=with_unchecked(decision, *gaps))
        explanation = with_status(explanation, node, pod, node_name or (state.kubelet.name if state.kubelet else ""))
    claimed = [
        f"{device.name} of {device.driver} ({f'on NUMA node {nodes}, as inferred' if nodes else 'NUMA node unknown'})"
        for device, nodes in (state.kubelet.claimed if state.kubelet else {}).items()
        if device.pod.is_same_pod(pod.ref)
    ]
    return explanation.with_note(f"Through its claims it holds {some(claimed)}.") if claimed else explanation


def _without_namesake(node: NodeState, pod: Pod) -> NodeState:
    return reduce(NodeState.without_pod, [ref for ref in node.pods if str(ref) == str(pod.ref)], node)


def _under_nri(node: NodeState, pod: Pod, refusing: bool) -> Explanation:
    """The answer where the agent pins: it sees containers and annotations, and the kubelet admits the pod anyway."""
    if pod.opts_out_of_pinning:
        unpinning = replace(node.setup.policy, static_cpus=False, static_memory=False)
        explanation = explain(replace(node, setup=replace(node.setup, policy=unpinning)), pod)
        if not explanation.decision.admitted:
            return explanation
        field, message = f"metadata.annotations.{PIN_ANNOTATION}", "the pod opts out of being pinned by the agent"
        text, fault = (
            f"Admitted, but not pinned: {message} ({field}).",
            PinFault(PinFaultCode.OPTED_OUT, None, field, message),
        )
        return Explanation(explanation.decision, text, pin_faults=(fault,))
    alone = replace(pod, resources=None)
    pod_level = pod.resources is not None and pod.qos is Qos.GUARANTEED
    explanation = explain(node, alone if pod_level and alone.qos is Qos.GUARANTEED else pod)
    if pod_level and alone.qos is not Qos.GUARANTEED:
        return replace(explanation, decision=with_unchecked(explanation.decision, Gap("pod_level_under_nri")))
    if explanation.decision.admitted or str(explanation.decision.reason).startswith(OUT_OF):
        return explanation
    fate = "its containers would fail to be created" if refusing else "it would run in the shared pool, unpinned"
    return explanation.with_note(f"The agent pins pods here, not the kubelet, so {fate}.")
