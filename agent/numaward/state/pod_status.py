"""Squares an explanation with the pod's own status, which is what the kubelet really did."""

from dataclasses import replace

from numaward.model.decision import UNDECIDED, Decision
from numaward.model.explanation import Explanation, Fix, FixKind
from numaward.model.gaps import UNKNOWN_REQUESTS
from numaward.model.pod import Pod, PodStatus
from numaward.placement.admission import admit
from numaward.placement.explain.account import explain, of_placed
from numaward.placement.refusal import OUT_OF
from numaward.placement.state import NodeState
from numaward.state.undecided import stricter_nodes

_MODELLED = ("TopologyAffinityError", "SMTAlignmentError", "UnexpectedAdmissionError", "PodLevelResourcesNotSupported")


def with_status(explanation: Explanation, node: NodeState, pod: Pod, node_name: str) -> Explanation:
    """The explanation, unless the status contradicts it; then the status, with what would happen now beside it.

    A node whose name is not known is taken for the pod's own. Raises `BudgetExceeded`.
    """
    status = pod.status
    if not (status and (status.node_name or status.rejection)):
        return explanation
    if node_name and status.node_name not in ("", node_name):
        if status.rejection:
            fact = f"Its status says that {status.node_name} rejected it ({status.rejection}); this is {node_name}."
            return explanation.with_note(fact)
        return explanation
    if status.rejection:
        return _of_rejected(explanation, node, pod, status)
    if status.admitted and not status.finished:
        return _of_running(explanation, node, pod, status, known_node=bool(node_name))
    if status.finished and status.acknowledged and not explanation.decision.admitted:
        fact = f"Its status says that {status.node_name} admitted it, and that it has ended"
        return explanation.with_note(f"{fact}; this answer is for the same pod created again.")
    return explanation


def _of_rejected(now: Explanation, node: NodeState, pod: Pod, status: PodStatus) -> Explanation:
    decision, kubelet = now.decision, f"The kubelet of {status.node_name}" if status.node_name else "The kubelet"
    fact = f"{kubelet} rejected it ({status.rejection}), as its status says"
    if decision.reason == status.rejection:
        return now
    if decision.reason == UNDECIDED:
        # The status settles the verdict, and narrows down what is unknown.
        for variant, difference in stricter_nodes(node):
            if admit(variant, pod).decision.reason == status.rejection:
                likely = explain(variant, pod)
                fixes = tuple(fix for fix in likely.fixes if fix.kind is not FixKind.SETTINGS)
                cures = " ".join(gap.cure for gap in decision.unchecked if gap.unknowns)
                gaps = tuple(gap for gap in decision.unchecked if gap != UNKNOWN_REQUESTS)
                likely = replace(likely, decision=replace(likely.decision, unchecked=gaps), fixes=fixes)
                return likely.with_note(f"{fact}. The figures suppose that {difference}. {cures}")
    message, fixes = f"{fact}.", now.fixes
    if decision.admitted and not _is_modelled(status.reason):
        message += " That check is not modelled, and may refuse it again; its CPUs, memory and devices would fit now"
    elif decision.admitted:
        message += " The same pod would fit here now"
        summary, price = "Create it again, as it would fit now", "none, since a rejected pod is never tried again"
        fixes = (Fix(FixKind.MANIFEST, summary, price, decision.containers), *fixes)
    elif decision.reason == UNDECIDED:
        message += f" If it came now, {decision.message}"
    else:
        message += f" Now it would be rejected with {decision.reason}: {decision.message}"
    rejected = Decision(False, node.shared_cpus, (), status.rejection, message, decision.cause, decision.unchecked)
    return replace(now, decision=rejected, text=" ".join([f"{message}.", *now.notes]), pin_faults=(), fixes=fixes)


def _is_modelled(reason: str) -> bool:
    return reason.startswith(OUT_OF) or reason in _MODELLED


def _of_running(now: Explanation, node: NodeState, pod: Pod, status: PodStatus, *, known_node: bool) -> Explanation:
    decision = now.decision
    placed = next((each for ref, each in node.pods.items() if ref.is_same_pod(pod.ref)), None)
    if not (placed or known_node):
        fact = f"Its status says that {status.node_name} admitted it, but it was not seen on the node that was read."
        return now if decision.admitted else now.with_note(fact)
    if decision.admitted and not (placed and placed.cpus):
        return now
    running = of_placed(node, pod, placed, decision.unchecked)
    if decision.admitted:
        return running.with_note("It runs here, and this is what it holds.")
    fate = (
        decision.message
        if decision.reason == UNDECIDED
        else f"it would be rejected ({decision.reason}): {decision.message}"
    )
    return running.with_note(f"It runs here, as its status says. If it were created again, {fate}.")
