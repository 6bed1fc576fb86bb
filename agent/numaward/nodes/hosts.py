"""Reads `plan --node`: snapshots and roots, Node manifests, and the two joined by name."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from numaward.kubernetes.documents.fields import Field
from numaward.kubernetes.documents.reader import name_of, read_documents
from numaward.kubernetes.manifests import nodes
from numaward.kubernetes.manifests.objects import objects, workloads
from numaward.model.errors import FailedPrecondition, InputError
from numaward.model.gaps import UNKNOWN_REQUESTS, Gap
from numaward.model.pod import Pod
from numaward.nodes.local import LocalOptions, open_node
from numaward.nodes.naming import is_root, named, roots_in
from numaward.placement.state import NodeState
from numaward.planning.hosts import Host, Qualify, host_with_kubelet, host_without_kubelet
from numaward.state.decisions import qualified
from numaward.state.given_pods import without_finished

Snapshot = tuple[NodeState, Qualify | None]

_WAY_OUT = "--node takes a snapshot, a folder that holds sys/ and proc/, or `kubectl get nodes -o yaml`"
_UNSEEN_PODS = Gap("residents_unknown")


def read_hosts(
    paths: Sequence[Path], found: Sequence[tuple[str, Field]], options: LocalOptions | None = None
) -> list[Host]:
    """`found` is the objects of -f, whose Nodes count too."""
    paths = [each for path in paths for each in roots_in(path) or [path]]
    roots = [path for path in paths if is_root(path)]
    by_name = named(roots)
    found = [*found, *(each for path in paths if path not in roots for each in _read_manifests(path))]
    versions = {name: node.kubelet_version for name, node in nodes.read_nodes(found, by_name).items()}
    sources = {name: (path, versions.get(name)) for name, path in by_name.items()}
    read = {source: _read_root(*source, options or LocalOptions()) for source in dict.fromkeys(sources.values())}
    return join_hosts({name: read[source] for name, source in sources.items()}, found)


def join_hosts(snapshots: Mapping[str, Snapshot], found: Sequence[tuple[str, Field]]) -> list[Host]:
    described = nodes.read_nodes(found, snapshots)
    alone = [host_without_kubelet(node) for name, node in described.items() if name not in snapshots]
    pods = workloads(each for each in found if each[0] == "Pod" and snapshots)
    listed = [Pod(each.ref, (), status=each.status) for each in pods if each.status]
    return alone + [
        host_with_kubelet(name, described.get(name), without_finished(state, listed), qualify)
        for name, (state, qualify) in snapshots.items()
    ]


def _read_root(path: Path, version: str | None, options: LocalOptions) -> Snapshot:
    options = replace(options, kubelet_version=options.kubelet_version or version)
    try:
        state, offer = open_node(path, options).read().state.really_placing()
    except (InputError, FailedPrecondition) as error:
        raise InputError(f"--node {path}: {str(error).removeprefix(f'{path}: ')}") from None
    # That gap points to --pods. The plan names the pods that it means, where the node shows any.
    gaps = [_UNSEEN_PODS if gap == UNKNOWN_REQUESTS else gap for gap in state.unchecked]
    state = replace(state, unchecked=tuple(gap for gap in gaps if not (state.pods and gap == _UNSEEN_PODS)))
    return state, lambda decision, node, pod: qualified(decision, node, offer, pod)


def _read_manifests(path: Path) -> list[tuple[str, Field]]:
    found = [each for each in objects(read_documents([path])) if each[0] == nodes.KIND]
    if not found:
        raise InputError(f"{name_of(path)}: holds no Node; {_WAY_OUT}")
    return found
