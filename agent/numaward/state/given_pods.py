"""Adds the pods of --pods to a node: their requests always, their places where nothing else tells. Pure."""

from collections.abc import Sequence
from dataclasses import replace

from numaward.model.decision import PlacedPod
from numaward.model.gaps import UNKNOWN_REQUESTS, Gap
from numaward.model.pod import Pod, PodRef
from numaward.model.wording import some
from numaward.placement.admission import Admitted, admit
from numaward.placement.state import NodeState

# The gaps of a node that is taken to be empty, and what each becomes once the given pods have been placed on it.
_ONCE_REPLAYED = {"holdings_unknown": "holdings_replayed", "ledger_unreadable": "ledger_replayed"}


def with_requests(node: NodeState, running: Sequence[Pod] | None, asked: PodRef | None = None) -> NodeState:
    """Joins by UID, else by name: a static pod has another UID on its node. `asked` is never added."""
    if running is None:
        return node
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
        elif str(pod.ref) != str(asked):
            pods[pod.ref] = PlacedPod(pod.ref, (), pod.effective_request)
    unchecked = [gap for gap in node.unchecked if gap != UNKNOWN_REQUESTS]
    if missing := [str(ref) for ref, pod in pods.items() if pod.requests is None and str(ref) != str(asked)]:
        unchecked.append(Gap("requests_unlisted", some(missing)))
    return replace(node, pods=pods, unchecked=tuple(unchecked))


def with_replayed(node: NodeState, running: Sequence[Pod], asked: PodRef | None) -> NodeState:
    """For a node that cannot tell what its pods hold: they arrive one by one. Raises `BudgetExceeded`."""
    others = [pod for pod in running if str(pod.ref) != str(asked)]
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
    gaps = list(node.unchecked)
    if holding:
        gaps = [replace(gap, code=_ONCE_REPLAYED.get(gap.code, gap.code)) for gap in gaps]
        if not any(gap.code in _ONCE_REPLAYED.values() for gap in gaps):
            gaps.append(Gap("pods_replayed"))
    if refused:
        gaps.append(Gap("replay_refused", some(refused)))
    return replace(node, unchecked=tuple(gaps))
