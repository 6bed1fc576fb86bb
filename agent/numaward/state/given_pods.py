"""Adds the pods of --pods to a node: their requests always, their places where nothing else tells. Pure."""

from collections.abc import Sequence
from dataclasses import replace

from numaward.model.decision import PlacedPod
from numaward.model.gaps import UNKNOWN_REQUESTS, Gap, Unknown
from numaward.model.pod import Pod, PodRef
from numaward.model.wording import some
from numaward.placement.admission import Admitted, admit
from numaward.placement.state import NodeState

# The gaps of a node that is taken to be empty, and what each becomes once the given pods have been placed on it.
_ONCE_REPLAYED = {
    "holdings_unknown": "holdings_replayed",
    "ledger_unreadable": "ledger_replayed",
    "taken_as_empty": "pods_replayed",
}


def with_requests(node: NodeState, running: Sequence[Pod] | None, asked: PodRef | None = None) -> NodeState:
    """Joins by UID, else by name: a static pod has another UID on its node. `asked` is never added."""
    if running is None:
        return node
    node, running = without_finished(node, running), [pod for pod in running if not _has_finished(pod)]
    if any(gap.code in _ONCE_REPLAYED for gap in node.unchecked) and not any(p.cpus for p in node.pods.values()):
        node = with_replayed(node, running, asked)
    by_uid = {ref.uid: ref for ref in node.pods if ref.uid}
    by_name = {str(ref): ref for ref in node.pods}
    pods = dict(node.pods)
    for pod in running:
        if ref := by_uid.get(pod.ref.uid) or by_name.get(str(pod.ref)):
            name = ref if ref.namespace else pod.ref
            placed = pods.pop(ref, node.pods[ref])
            pods[name] = replace(placed, ref=name, requests=pod.effective_request)
        elif str(pod.ref) != str(asked) and not _is_doomed(node, pod):
            pods[pod.ref] = PlacedPod(pod.ref, (), pod.effective_request)
    unchecked = [gap for gap in node.unchecked if gap != UNKNOWN_REQUESTS]
    if missing := [str(ref) for ref, pod in pods.items() if pod.requests is None and str(ref) != str(asked)]:
        unchecked.append(Gap("requests_unlisted", some(missing)))
    return replace(node, pods=pods, unchecked=tuple(unchecked))


def with_replayed(node: NodeState, running: Sequence[Pod], asked: PodRef | None) -> NodeState:
    """For a node that cannot tell what its pods hold: they arrive one by one. Raises `BudgetExceeded`."""
    others = [pod for pod in running if str(pod.ref) != str(asked) and not _has_finished(pod)]
    names, uids = {str(pod.ref) for pod in others}, {pod.ref.uid for pod in others if pod.ref.uid}
    for ref in [ref for ref in node.pods if str(ref) in names or ref.uid in uids]:
        node = node.without_pod(ref)
    refused, holding = [], False
    for pod in others:
        if isinstance(outcome := admit(node, pod), Admitted):
            node = outcome.node
            holding |= any(each.cpus or each.memory or each.devices for each in outcome.pod.containers)
        else:
            refused.append(str(pod.ref))
    # The list says that nothing else holds anything, and leaves open only where its pods are.
    left_open = frozenset([Unknown.POSITIONS] if holding else [])
    gaps = [
        replace(gap, unknowns=left_open) if gap.unknowns and gap.code in _ONCE_REPLAYED else gap
        for gap in node.unchecked
    ]
    if holding:
        gaps = [replace(gap, code=_ONCE_REPLAYED.get(gap.code, gap.code)) for gap in gaps]
        if not any(gap.code in _ONCE_REPLAYED.values() for gap in gaps):
            gaps.append(Gap("pods_replayed"))
    if refused:
        gaps.append(Gap("replay_refused", some(refused)))
    return replace(node, unchecked=tuple(gaps))


def _has_finished(pod: Pod) -> bool:
    return bool(pod.status and pod.status.finished)


def without_finished(node: NodeState, given: Sequence[Pod]) -> NodeState:
    """The node without finished pods, which a kubelet before 1.34 lists until the next admission frees their CPUs."""
    living = {str(pod.ref) for pod in given if not _has_finished(pod)}
    finished = [pod.ref for pod in given if _has_finished(pod)]
    uids, names = {ref.uid for ref in finished if ref.uid}, {str(ref) for ref in finished} - living
    without_uid = {str(ref) for ref in finished if not ref.uid}
    for ref in list(node.pods):
        # A pod of the same name and another UID is the finished one's successor.
        if ref.uid in uids or (str(ref) in names and (not ref.uid or str(ref) in without_uid)):
            node = node.without_pod(ref)
    return node


def _is_doomed(node: NodeState, pod: Pod) -> bool:
    """Whether the pod is bound to the node, has not reached its kubelet yet, and will be refused when it does."""
    return bool(pod.status and not pod.status.admitted) and not isinstance(admit(node, pod), Admitted)
