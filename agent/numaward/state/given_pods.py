"""Adds the pods of --pods to a node: their requests always, their places where nothing else tells. Pure."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from numaward.model.decision import PlacedPod
from numaward.model.pod import Pod, PodRef
from numaward.model.wording import some
from numaward.placement.admission import Admitted, admit
from numaward.placement.state import NodeState

UNKNOWN_REQUESTS = "The requests of the other pods, which the kubelet's OutOf checks add up: give them with --pods."

TAKEN_AS_EMPTY = "The node is taken to be empty."  # how a gap ends when the kubelet's holdings cannot be read

_REPLAYED = "The pods of --pods were placed in the order given, and may really be elsewhere."


def with_requests(node: NodeState, running: Sequence[Pod] | None, asked: PodRef | None = None) -> NodeState:
    """Joins by UID, else by name: a static pod has another UID on its node. `asked` is never added."""
    if running is None:
        return node
    if any(gap.endswith(TAKEN_AS_EMPTY) for gap in node.unchecked) and not any(p.cpus for p in node.pods.values()):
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
        unchecked.append(f"The requests of {some(missing)}, which --pods does not list.")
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
        gaps = [gap.replace(TAKEN_AS_EMPTY, _REPLAYED) for gap in gaps]
        if not any(gap.endswith(_REPLAYED) for gap in gaps):
            gaps.append(f"What the other pods hold: there is no kubelet to tell. {_REPLAYED}")
    if refused:
        gaps.append(f"Where {some(refused)} of --pods would run: refused in that order, so only the requests count.")
    return replace(node, unchecked=tuple(gaps))
