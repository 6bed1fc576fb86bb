"""Turns users' files into the manifests that the client sends."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from numaward.model.pod import ContainerKind, Pod, PodRef
from numaward.report.values import amounts_json, resources_json


def sendable_manifest(files: list[Path]) -> dict[str, Any]:
    from numaward.kubernetes.documents.reader import name_of, read_documents
    from numaward.kubernetes.manifests.objects import only_workload
    from numaward.wire.specs import MAX_DEPTH

    workload = only_workload(read_documents(files), ", ".join(map(name_of, files)))
    workload.as_written()  # a malformed pod is reported here, with its file; an invalid one is the agent's to refuse
    return {"metadata": _metadata(workload.ref), "spec": workload.spec.as_json(MAX_DEPTH)}


def running_pods(file: Path | None, node_name: str | None) -> tuple[Pod, ...] | None:
    from numaward.kubernetes.manifests.node_pods import read_node_pods

    return None if file is None else read_node_pods([file], node_name).pods


def sendable_pods(pods: Sequence[Pod] | None) -> list[dict[str, Any]] | None:
    """Cut down to their resources: the whole specs of a full node would pass the limit on a request's size."""
    return None if pods is None else [{"metadata": _metadata(pod.ref), "spec": _spec(pod)} for pod in pods]


def _metadata(ref: PodRef) -> dict[str, str | None]:
    return {"namespace": ref.namespace, "name": ref.name, "uid": ref.uid or None}


def _spec(pod: Pod) -> dict[str, Any]:
    spec: dict[str, Any] = {"initContainers": [], "containers": [], "overhead": amounts_json(pod.overhead)}
    for container in pod.containers:
        entry = {"name": container.name, "resources": resources_json(container.resources)}
        if container.kind is ContainerKind.SIDECAR:
            entry["restartPolicy"] = "Always"
        spec["containers" if container.kind is ContainerKind.APP else "initContainers"].append(entry)
    return spec if pod.resources is None else spec | {"resources": resources_json(pod.resources)}
