"""kube-scheduler's filters NodeUnschedulable, TaintToleration, NodeAffinity and NodeResourcesFit, in its words."""

from collections import Counter
from collections.abc import Iterable

from numaward.model.cluster.constraints import Constraints, Node, Taint
from numaward.model.pod import EPHEMERAL_STORAGE, PODS
from numaward.planning.hosts import Host, Shape

UNSCHEDULABLE = Taint("node.kubernetes.io/unschedulable", "", "NoSchedule")
NOT_SELECTED = "node(s) didn't match Pod's node affinity/selector"


def exclusion(node: Node, pod: Constraints) -> str | None:
    """The first reason that keeps a pod off a node, however empty it is."""
    if not _is_named(node, pod):
        return "node(s) didn't satisfy plugin(s) [NodeAffinity]"
    if node.unschedulable and pod.untolerated([UNSCHEDULABLE]):
        return "node(s) were unschedulable"
    if pod.untolerated(node.taints):
        return "node(s) had untolerated taint(s)"
    return None if pod.selects(node.labels, node.name) else NOT_SELECTED


def insufficient(host: Host, shape: Shape) -> list[str]:
    """The resources of which too little is left, as in `fitsRequest`. A disk of unknown size is large enough."""
    return [
        name
        for name, size in shape.requests.items()
        if size > host.allocatable.get(name, 0) - host.requested.get(name, 0)
        if name != EPHEMERAL_STORAGE or name in host.allocatable
    ]


def reasons(host: Host, shape: Shape) -> list[str]:
    if reason := exclusion(host.node, shape.constraints):
        return [reason]
    return ["Too many pods" if name == PODS else f"Insufficient {name}" for name in insufficient(host, shape)]


def tally(reasons_by_node: Iterable[list[str]]) -> str:
    """The message of a FailedScheduling event."""
    listed = list(reasons_by_node)
    counted = Counter(reason for each in listed for reason in each)
    return f"0/{len(listed)} nodes are available: {', '.join(sorted(f'{n} {text}' for text, n in counted.items()))}."


def _is_named(node: Node, pod: Constraints) -> bool:
    """Whether the affinity's node names allow this node. Where every term names some, no other is looked at."""
    return not pod.required or any(
        all(node.name in each.values for each in term.fields if each.operator == "In") for term in pod.required
    )
