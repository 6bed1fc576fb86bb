"""`numaward explain`: why a pod is rejected or not pinned, and what would work."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from numaward.cli.connection import SocketOption, asking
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

if TYPE_CHECKING:
    from numaward.nodes.node import Node


def explain(
    context: typer.Context,
    files: FilesOption,
    template: Annotated[
        str | None, typer.Option(metavar="<name>", help="Which of a workload's pod templates, such as worker.")
    ] = None,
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

    Exit status 1 if the pod is rejected, or if that cannot be told.
    """
    from numaward.cli.render.decisions import explanation_text
    from numaward.kubernetes.kubelet.given import read_kubelet_settings
    from numaward.kubernetes.manifests.node_pods import read_node_pods
    from numaward.kubernetes.manifests.objects import read_templates
    from numaward.nodes.local import LocalOptions, open_node
    from numaward.nodes.manifests import explain_manifests
    from numaward.report.decisions import explanation_json

    def local() -> Node:
        settings = read_kubelet_settings([policy]) if policy else None
        return open_node(root, LocalOptions(kubelet_config or (), kubelet_version, settings))

    running = None
    if pods:
        listed = read_node_pods([pods], node_name)
        running, node_name = listed.with_finished, listed.node_name
    with asking(context, socket, ("root", "kubelet_config", "kubelet_version", "policy"), local) as node:
        workload, explanation = explain_manifests(node, read_templates(files, template), running, node_name or "")
    if output is Format.JSON:
        show_json(explanation_json(explanation))
    else:
        show(explanation_text(str(workload.ref), explanation))
    if not explanation.decision.admitted:
        raise typer.Exit(EXIT_NO)
