"""`numaward explain`: why a pod is rejected or not pinned, and what would work."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import typer

from numaward.cli.connection import SocketOption, asks_agent, connect
from numaward.cli.options import (
    EXIT_NO,
    FilesOption,
    Format,
    KubeletConfigOption,
    KubeletVersionOption,
    NodeNameOption,
    OutputOption,
    PodsOption,
    PolicyOption,
    RootOption,
)
from numaward.cli.output import show, show_json
from numaward.cli.sending import running_pods, sendable_manifest, sendable_pods
from numaward.model.errors import InputError
from numaward.model.explanation import Explanation
from numaward.model.pod import Pod

if TYPE_CHECKING:
    from numaward.sampling.node import NodeReading


def explain(
    context: typer.Context,
    files: FilesOption,
    pods: PodsOption = None,
    node_name: NodeNameOption = None,
    socket: SocketOption = None,
    root: RootOption = Path("/"),
    kubelet_config: KubeletConfigOption = None,
    kubelet_version: KubeletVersionOption = None,
    policy: PolicyOption = None,
    output: OutputOption = Format.TEXT,
) -> None:
    """Say why a pod is rejected or unpinned, and what would work.

    It asks the agent if one runs, and reads the node itself if none does or --root is given.

    Exit status 1 if the pod is rejected.
    """
    from numaward.cli.render.explanations import explanation_text
    from numaward.report.decisions import explanation_json

    running = running_pods(pods, node_name)
    if asks_agent(context, socket, "root", "kubelet_config", "kubelet_version", "policy"):
        subject, explanation = _from_agent(files, running, socket)
    else:
        reading = _read(root, kubelet_config or [], kubelet_version, policy, running)
        subject, explanation = _from_node(files, reading)
        if policy and reading.kubelet.present:
            note = "--policy was not used: this node has a kubelet, whose settings --kubelet-config names."
            explanation = replace(explanation, text=f"{explanation.text} {note}", notes=(*explanation.notes, note))
    if output is Format.JSON:
        show_json(explanation_json(explanation))
    else:
        show(explanation_text(subject, explanation))
    if not explanation.decision.admitted:
        raise typer.Exit(EXIT_NO)


def _from_agent(files: list[Path], pods: Sequence[Pod] | None, socket: Path | None) -> tuple[str, Explanation]:
    manifest, running = sendable_manifest(files), sendable_pods(pods)
    with connect(socket) as agent:
        from numaward.wire.explanations import decode_explanation

        explanation = decode_explanation(agent.explain(manifest, running=running))
    return "{namespace}/{name}".format(**manifest["metadata"]), explanation


def _read(
    root: Path, config: list[Path], version: str | None, policy: Path | None, pods: Sequence[Pod] | None
) -> NodeReading:
    from numaward.host.archive import open_root
    from numaward.kubernetes.kubelet.config import read_kubelet_settings
    from numaward.sampling.node import read_node

    return read_node(
        open_root(root),
        kubelet_config=config,
        kubelet_version=version,
        policy=read_kubelet_settings([policy]) if policy else None,
        pods=pods,
    )


def _from_node(files: list[Path], reading: NodeReading) -> tuple[str, Explanation]:
    from numaward.kubernetes.manifests.objects import InvalidPod, read_pod
    from numaward.placement.explain.account import of_invalid_pod
    from numaward.placement.startup import StartupRefusal

    node = reading.found
    if isinstance(node, StartupRefusal):
        raise InputError(f"these settings cannot be in force on this machine: {node.message}")
    try:
        pod = read_pod(files).pod
    except InvalidPod as invalid:
        return str(invalid.ref), of_invalid_pod(invalid.message, node.shared_cpus)
    return str(pod.ref), reading.explain(pod)
