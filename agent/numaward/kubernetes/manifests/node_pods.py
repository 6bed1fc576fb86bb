"""Picks the pods of one node out of `kubectl get pods` output and manifests."""

from collections.abc import Collection, Sequence
from pathlib import Path

from numaward.kubernetes.documents.fields import shortened
from numaward.kubernetes.documents.reader import name_of, read_documents
from numaward.kubernetes.manifests.constraints import read_constraints
from numaward.kubernetes.manifests.objects import WorkloadManifest, objects, workloads
from numaward.kubernetes.manifests.pod_validation import InvalidPod, validated
from numaward.kubernetes.manifests.resizes import as_allocated
from numaward.model.cluster.constraints import Constraints
from numaward.model.errors import InputError
from numaward.model.pod import Pod, PodRef, with_defaults
from numaward.model.preflight import NodePods
from numaward.model.wording import some

MAX_PODS = 1000


class PodListing:
    """The pods of any number of nodes. A workload counts as one pod on each, since its replicas may go to any."""

    def __init__(self, found: Sequence[WorkloadManifest], place: str) -> None:
        self.place = place
        self._by_node: dict[str, list[WorkloadManifest]] = {}
        for each in found:
            self._by_node.setdefault(_node_of(each), []).append(each)
        self.node_names = sorted(
            name for name, pods in self._by_node.items() if name and not all(map(_has_finished, pods))
        )

    def on(self, node: str, nodes: int) -> NodePods | None:
        """The pods of one of so many nodes, or None if there is no word of it. A lone node may have any name."""
        if nodes == 1 and node not in self.node_names and len(self.node_names) == 1:
            return self.of_node(self.node_names[0])
        pods = self.of_node(node)
        return pods if pods.with_finished or pods.invalid or not self.node_names else None

    def of_node(self, node: str) -> NodePods:
        # A pod that is in the cluster but on no node waits for the scheduler. A manifest is meant for this node.
        unbound = [each for each in self._by_node.get("", ()) if not (self.node_names and each.status)]
        bound = (
            self._by_node.get(node, [])
            if node
            else [each for name, pods in self._by_node.items() if name for each in pods]
        )
        return _node_pods([*bound, *unbound], node, self.place)

    def movable_workloads(self, nodes: Collection[str]) -> list[tuple[Pod, Constraints, set[str]]]:
        """One pod of each workload on these nodes that could be sent to another, and the nodes that it is on."""
        found: dict[object, tuple[Pod, Constraints, set[str]]] = {}
        for node in nodes:
            for each in self._by_node.get(node, ()):
                controller = _controller(each)
                if not _has_finished(each) and not (controller and controller[1] in ("DaemonSet", "Node")):
                    if (key := controller or each.ref) not in found:
                        found[key] = with_defaults(each.as_written()), read_constraints(each.spec), set()
                    found[key][2].add(node)
        return list(found.values())


def read_listing(paths: Sequence[Path]) -> PodListing:
    place = ", ".join(map(name_of, paths))
    documents = list(read_documents(paths))
    everything = list(objects(documents))
    found = list(workloads(everything))
    if not documents or (everything and not found):
        raise InputError(f"{place}: holds no pods; give the output of `kubectl get pods -A -o json`, or manifests")
    return PodListing(found, place)


def read_node_pods(paths: Sequence[Path], node_name: str | None) -> NodePods:
    """The pods of the node that is named, or of the only one that the files name."""
    listing = read_listing(paths)
    return listing.of_node(_chosen_node(listing.node_names, node_name, listing.place))


def _node_pods(found: Sequence[WorkloadManifest], node_name: str, place: str) -> NodePods:
    ended, found = list(filter(_has_finished, found)), [each for each in found if not _has_finished(each)]
    # In a storm of rejections the next replica is bound already, and will end as the others did.
    storms = {_controller(each) for each in ended if each.status and each.status.rejection} - {None}
    found = [each for each in found if not (each.status and not each.status.admitted and _controller(each) in storms)]
    if len(found) > MAX_PODS:
        raise InputError(f"{place}: holds {len(found)} pods, past the limit of {MAX_PODS}; give those of one node")
    pods: list[Pod] = []
    invalid: list[tuple[PodRef, str]] = []
    seen: set[str] = set()
    for each in found:
        if str(each.ref) in seen:
            raise each.document.error(f"{shortened(str(each.ref))} is given twice; remove or rename one")
        seen.add(str(each.ref))
        pod = with_defaults(
            as_allocated(each.as_written(), each.document.get("status")) if each.status else each.as_written()
        )
        try:
            pods.append(pod if each.status else validated(pod))  # the API server has accepted one with a status
        except InvalidPod as refusal:
            invalid.append((each.ref, refusal.message))
    # A rejected pod can leave its first containers in a checkpoint. The limit drops these first, as storms make many.
    ended.sort(key=lambda each: bool(each.status and each.status.admitted))
    finished = [Pod(each.ref, (), status=each.status) for each in ended]
    return NodePods(tuple(pods), tuple(invalid), node_name or None, tuple(finished[-MAX_PODS:]))


def _chosen_node(names: Sequence[str], asked: str | None, place: str) -> str:
    listed = some(map(shortened, names))
    if asked and names and asked not in names:
        raise InputError(f'{place}: no pod is on the node "{shortened(asked)}"; give --node-name one of {listed}')
    if not asked and len(names) > 1:
        raise InputError(f"{place}: the pods are on {len(names)} nodes ({listed}); choose one with --node-name")
    return asked or next(iter(names), "")


def _has_finished(workload: WorkloadManifest) -> bool:
    return bool(workload.status and workload.status.finished)


def _node_of(workload: WorkloadManifest) -> str:
    return workload.spec.get("nodeName").text()


def _controller(workload: WorkloadManifest) -> tuple[str, ...] | None:
    for owner in workload.document.get("metadata").get("ownerReferences").items():
        if owner.get("controller").boolean():
            return workload.ref.namespace, owner.get("kind").text(), owner.get("name").text()
    return None
