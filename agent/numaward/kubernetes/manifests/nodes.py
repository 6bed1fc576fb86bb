"""Reads Node manifests."""

from collections.abc import Collection, Iterable

from numaward.kubernetes.documents.fields import Field
from numaward.kubernetes.manifests.constraints import read_labels, read_taints
from numaward.kubernetes.manifests.objects import name_in
from numaward.kubernetes.manifests.workloads import qualified
from numaward.model.cluster.constraints import Node
from numaward.model.errors import InputError
from numaward.model.kubelet import minor_version
from numaward.model.pod import CPU, MEMORY
from numaward.model.quantity import ZERO

KIND = "Node"


def read_nodes(found: Iterable[tuple[str, Field]], snapshots: Collection[str] = ()) -> dict[str, Node]:
    """The nodes by name, of which the last counts. Only a node among `snapshots` may leave out its size."""
    return {name_in(document): _node(document, snapshots) for kind, document in qualified(found) if kind == KIND}


def _kubelet_version(written: Field) -> str | None:
    """The version, or None where there is none to be read, as on a simulated node that says "fake"."""
    try:
        minor_version(written.text())
    except InputError:
        return None
    return written.text()


def _node(document: Field, snapshots: Collection[str]) -> Node:
    name, spec, status = name_in(document), document.get("spec"), document.get("status")
    capacity, allocatable = status.get("capacity"), status.get("allocatable")
    for _, size in (*capacity.entries(), *allocatable.entries()):
        if size.quantity() < ZERO:
            raise size.error("is negative; write 0 or more")
    offered = allocatable.amounts() or capacity.amounts()
    for resource in (CPU, MEMORY):
        if resource not in offered and name not in snapshots:
            raise allocatable.get(resource).error(f"is missing; add it, or give --node a snapshot called {name}")
    return Node(
        name=name,
        labels=read_labels(document.get("metadata").get("labels")),
        taints=read_taints(spec.get("taints")),
        unschedulable=spec.get("unschedulable").boolean(),
        allocatable=offered,
        memory_bytes=capacity.get(MEMORY).quantity().units or None,
        kubelet_version=_kubelet_version(status.get("nodeInfo").get("kubeletVersion")),
    )
