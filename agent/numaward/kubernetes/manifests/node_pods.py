"""Picks the pods of one node out of `kubectl get pods` output and manifests."""

from collections.abc import Sequence
from pathlib import Path

from numaward.kubernetes.documents.fields import shortened
from numaward.kubernetes.documents.reader import name_of, read_documents
from numaward.kubernetes.manifests.objects import WorkloadManifest, objects, workloads
from numaward.kubernetes.manifests.pod_validation import InvalidPod, validated
from numaward.kubernetes.manifests.resizes import as_allocated
from numaward.model.errors import InputError
from numaward.model.pod import Pod, PodRef, with_defaults
from numaward.model.preflight import NodePods
from numaward.model.wording import some

MAX_PODS = 1000


def read_node_pods(paths: Sequence[Path], node_name: str | None) -> NodePods:
    """The pods of one node. A workload counts as one pod, since its replicas may go to any node."""
    place = ", ".join(map(name_of, paths))
    documents = list(read_documents(paths))
    everything = list(objects(documents))
    found = list(workloads(everything))
    if not documents or (everything and not found):
        raise InputError(f"{place}: holds no pods; give the output of `kubectl get pods -A -o json`, or manifests")
    ended = [each for each in found if each.status and each.status.finished]
    found = [each for each in found if not (each.status and each.status.finished)]
    node_name = _chosen_node(found, node_name, place)
    ended = [each for each in ended if _node_of(each) == node_name or not node_name]
    # In a storm of rejections the next replica is bound already, and will end as the others did.
    storms = {_controller(each) for each in ended if each.status and each.status.rejection} - {None}
    found = [each for each in found if not (each.status and not each.status.admitted and _controller(each) in storms)]
    # A pod that is in the cluster but on no node waits for the scheduler. A manifest is meant for this node.
    named = any(map(_node_of, found))
    found = [each for each in found if _node_of(each) == node_name or not (_node_of(each) or (named and each.status))]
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


def _chosen_node(found: Sequence[WorkloadManifest], asked: str | None, place: str) -> str:
    names = sorted({name for each in found if (name := _node_of(each))})
    listed = some(map(shortened, names))
    if asked and names and asked not in names:
        raise InputError(f'{place}: no pod is on the node "{shortened(asked)}"; give --node-name one of {listed}')
    if not asked and len(names) > 1:
        raise InputError(f"{place}: the pods are on {len(names)} nodes ({listed}); choose one with --node-name")
    return asked or next(iter(names), "")


def _node_of(workload: WorkloadManifest) -> str:
    return workload.spec.get("nodeName").text()


def _controller(workload: WorkloadManifest) -> tuple[str, ...] | None:
    for owner in workload.document.get("metadata").get("ownerReferences").items():
        if owner.get("controller").boolean():
            return workload.ref.namespace, owner.get("kind").text(), owner.get("name").text()
    return None
