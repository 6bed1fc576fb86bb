"""What a node does with a pod that it is sent."""

from __future__ import annotations

from dataclasses import replace

from numaward.model.cluster.plan import Placement
from numaward.model.decision import PlacedPod
from numaward.model.gaps import Gap
from numaward.model.pod import EPHEMERAL_STORAGE, PodRef
from numaward.model.wording import some
from numaward.placement.admission import admit
from numaward.placement.refusal import OUT_OF
from numaward.planning import filters
from numaward.planning.hosts import Host, Shape


def receive(host: Host, shape: Shape, ref: PodRef) -> tuple[Placement, Host]:
    """The answer, and the node afterwards. Raises `BudgetExceeded`."""
    name = host.node.name
    if host.kubelet is None:
        if short := filters.lacking(host, shape):
            return Placement(name, False, OUT_OF + short[0], f"the node has too little of {short[0]} left"), host
        disk = EPHEMERAL_STORAGE in shape.requests and EPHEMERAL_STORAGE not in host.allocatable
        answer = Placement(name, True, unchecked=(Gap("node_manifest_only"), *[Gap("node_disk_unknown")] * disk))
        return answer, host.charged(shape.requests, shape.scored, None)
    pod = replace(shape.pod, ref=ref)
    outcome = admit(host.kubelet, pod)
    decision = host.qualify(outcome.decision, host.kubelet, pod) if host.qualify else outcome.decision
    answer = Placement(
        name,
        decision.admitted,
        decision.reason,
        decision.message,
        decision.cause,
        decision.containers,
        decision.unchecked,
    )
    if decision.admitted:
        return answer, host.charged(shape.requests, shape.scored, outcome.node)
    return answer, host if outcome.node is host.kubelet else replace(host, kubelet=outcome.node)


def misdirected(host: Host, shape: Shape) -> Placement | None:
    """The kubelet repeats two of the scheduler's filters, which only a pod with `nodeName` can fail."""
    node, pod = host.node, shape.constraints
    if not pod.selects(node.labels, node.name):
        return Placement(node.name, False, "NodeAffinity", "the node does not match its selector or affinity")
    if taints := pod.untolerated(node.taints, ("NoExecute",)):
        return Placement(node.name, False, "TaintToleration", f"it does not tolerate the taint {taints[0]}")
    return None


def seat(host: Host, shape: Shape, ref: PodRef) -> tuple[Placement, Host]:
    """For a running pod that the node's state does not show. It is admitted afresh, and counts even if that fails."""
    answer, after = receive(host, shape, ref)
    if answer.admitted:
        return replace(
            answer, unchecked=(*answer.unchecked, *[Gap("resident_placed_afresh")] * bool(host.kubelet))
        ), after
    kubelet = host.kubelet and host.kubelet.with_pod(PlacedPod(ref, (), shape.pod.effective_request))
    gap = Gap("resident_refused", str(answer.reason))
    return Placement(host.node.name, True, unchecked=(gap,)), host.charged(shape.requests, shape.scored, kubelet)


def find_running(host: Host, ref: PodRef) -> PlacedPod | None:
    """By UID, else by name: a static pod has another UID on its node."""
    pods = host.kubelet.pods.values() if host.kubelet else ()
    by_uid = (each for each in pods if ref.uid and each.ref.uid == ref.uid)
    return next(by_uid, None) or next((each for each in pods if str(each.ref) == str(ref)), None)


def with_unknown_requests(host: Host) -> Host:
    """Every answer of the node then says whose requests are missing from its books."""
    if not host.kubelet or not (unknown := [ref for ref, pod in host.kubelet.pods.items() if pod.requests is None]):
        return host
    gap = Gap("resident_requests_unknown", some(unknown), host.node.name)
    return replace(host, kubelet=replace(host.kubelet, unchecked=(*host.kubelet.unchecked, gap)))
