"""Gives a node the requests of its pods, which only the API server knows. Pure."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from numaward.model.decision import PlacedPod
from numaward.model.pod import Pod, PodRef
from numaward.placement.state import NodeState

UNKNOWN_REQUESTS = "The requests of the other pods, which the kubelet's OutOf checks add up: give them with --pods."

_MOST_NAMED = 3


def with_requests(node: NodeState, running: Sequence[Pod] | None, asked: PodRef | None = None) -> NodeState:
    """Joins by UID, else by name: a static pod has another UID on its node. `asked` is never added."""
    if running is None:
        return node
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
        more = f" and {len(missing) - _MOST_NAMED} more" if missing[_MOST_NAMED:] else ""
        unchecked.append(f"The requests of {', '.join(missing[:_MOST_NAMED])}{more}, which --pods does not list.")
    return replace(node, pods=pods, unchecked=tuple(unchecked))
