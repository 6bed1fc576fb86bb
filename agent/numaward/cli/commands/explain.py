"""`numaward explain`: why a pod is rejected or not pinned, and what would work."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

import typer

from numaward.cli.connection import SocketOption, asking, refuse_beside_node
from numaward.cli.options import (
    EXIT_NO,
    FilesOption,
    Format,
    KubeletConfigOption,
    KubeletVersionOption,
    NodeNameOption,
    NodesOption,
    OutputOption,
    PodsOption,
    PolicyOption,
    RootOption,
)
from numaward.cli.output import asking_nodes, show, show_json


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
    node: NodesOption = None,
    kubelet_config: KubeletConfigOption = None,
    kubelet_version: KubeletVersionOption = None,
    policy: PolicyOption = None,
    output: OutputOption = Format.TEXT,
) -> None:
    """Say why a pod is rejected or unpinned, and what would work.

    It asks the agent if one runs, and reads the node itself if none does or --root is given.

    Exit status 1 if the pod is rejected, or if that cannot be told. With --node: if no node admits it.
    """
    from numaward.cli.render.decisions import explanation_text
    from numaward.kubernetes.kubelet.given import read_kubelet_settings
    from numaward.kubernetes.manifests.node_pods import read_listing, read_node_pods
    from numaward.kubernetes.manifests.objects import read_templates
    from numaward.nodes.local import LocalOptions, open_node
    from numaward.nodes.manifests import explain_manifests
    from numaward.report.decisions import explanation_json

    def options() -> LocalOptions:
        return LocalOptions(kubelet_config or (), kubelet_version, read_kubelet_settings([policy]) if policy else None)

    if node:
        from numaward.cli.fleet import answered, show_explanations
        from numaward.fleet.offline import offline_fleet
        from numaward.fleet.questions import explain_on

        refuse_beside_node(context, "root", "socket", "node_name")
        chosen, listing = read_templates(files, template), read_listing([pods]) if pods else None
        with asking_nodes() as progress:
            fleet = offline_fleet(node, options(), progress)
            answers = explain_on(
                fleet, lambda name: chosen, lambda name: listing.on(name, len(fleet.openers)) if listing else None
            )
        show_explanations(str(chosen.templates[0].ref), answered(answers), as_json=output is Format.JSON)
        return
    running = None
    if pods:
        listed = read_node_pods([pods], node_name)
        running, node_name = listed.with_finished, listed.node_name
    with asking(
        context, socket, ("root", "kubelet_config", "kubelet_version", "policy"), lambda: open_node(root, options())
    ) as asked:
        workload, explanation = explain_manifests(asked, read_templates(files, template), running, node_name or "")
    if output is Format.JSON:
        show_json(explanation_json(explanation))
    else:
        show(explanation_text(str(workload.ref), explanation))
    if not explanation.decision.admitted:
        raise typer.Exit(EXIT_NO)
