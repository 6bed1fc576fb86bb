"""Reads the objects that kubectl gave with the readers of manifests."""

from collections.abc import Iterable, Mapping

from numaward.fleet.kubectl import Object
from numaward.kubernetes.documents.fields import Field
from numaward.kubernetes.manifests.node_pods import PodListing
from numaward.kubernetes.manifests.nodes import read_nodes
from numaward.kubernetes.manifests.objects import Chosen, objects, templates_in, workloads
from numaward.model.cluster.constraints import Node
from numaward.model.pod import PodStatus
from numaward.model.preflight import NodePods

_PLACE = "the cluster"


def chosen_in(found: Object) -> Chosen:
    return templates_in(_objects([found]), _PLACE)


def status_of(pod: Object) -> PodStatus:
    return next(workloads(_objects([pod]))).status or PodStatus("Pending")


def pod_listing(pods: Iterable[Object]) -> PodListing:
    return PodListing(list(workloads(_objects(pods))), _PLACE)


def node_pods(pods: Iterable[Object] | None, node: str) -> NodePods | None:
    return None if pods is None else pod_listing(pods).of_node(node)


def node_manifests(nodes: Mapping[str, Object]) -> dict[str, Node]:
    return read_nodes(_objects(nodes.values()), snapshots=nodes)


def _objects(found: Iterable[Object]) -> list[tuple[str, Field]]:
    return list(objects(Field(each, _PLACE) for each in found))
