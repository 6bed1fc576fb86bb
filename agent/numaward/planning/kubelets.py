"""What a node does with a pod that it is sent."""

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
        if short := filters.insufficient(host, shape):
            return Placement(name, False, OUT_OF + short[0], f"the node has too little of {short[0]} left"), host
        gaps = [Gap("node_manifest_only")]
        if EPHEMERAL_STORAGE in shape.requests and EPHEMERAL_STORAGE not in host.allocatable:
            gaps.append(Gap("node_disk_unknown"))
        return Placement(name, True, unchecked=tuple(gaps)), host.charged(shape.requests, shape.scored, None)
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


def check_predicates(host: Host, shape: Shape) -> Placement | None:
    """The refusal of the kubelet's `generalFilter` for affinity or taints, which only a `nodeName` pod can meet."""
    node, pod = host.node, shape.constraints
    if not pod.selects(node.labels, node.name):
        return Placement(node.name, False, "NodeAffinity", "the node does not match its selector or affinity")
    if taints := pod.untolerated(node.taints, ("NoExecute",)):
        return Placement(node.name, False, "TaintToleration", f"it does not tolerate the taint {taints[0]}")
    return None


def charge_running(host: Host, shape: Shape, ref: PodRef) -> tuple[Placement, Host]:
    """Charges a running pod that the node's state does not show. It is admitted afresh, and counts even if refused."""
    answer, after = receive(host, shape, ref)
    if answer.admitted:
        gaps = (Gap("resident_placed_afresh"),) if host.kubelet else ()
        return replace(answer, unchecked=answer.unchecked + gaps), after
    kubelet = host.kubelet and host.kubelet.with_pod(PlacedPod(ref, (), shape.pod.effective_request))
    gap = Gap("resident_refused", str(answer.reason))
    return Placement(host.node.name, True, unchecked=(gap,)), host.charged(shape.requests, shape.scored, kubelet)


def find_running(host: Host, ref: PodRef) -> PlacedPod | None:
    """The pod on the host with this UID, or else this name: a static pod has another UID on its node."""
    pods = host.kubelet.pods.values() if host.kubelet else ()
    by_uid = (each for each in pods if ref.uid and each.ref.uid == ref.uid)
    return next(by_uid, None) or next((each for each in pods if str(each.ref) == str(ref)), None)


def with_unknown_requests(host: Host) -> Host:
    """The host with a gap that names the pods whose requests are missing from its totals."""
    if not host.kubelet or not (unknown := [ref for ref, pod in host.kubelet.pods.items() if pod.requests is None]):
        return host
    gap = Gap("resident_requests_unknown", some(unknown), host.node.name)
    return replace(host, kubelet=replace(host.kubelet, unchecked=(*host.kubelet.unchecked, gap)))
