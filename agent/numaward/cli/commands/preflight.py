"""`numaward preflight`: would this kubelet configuration or version be safe on this node?"""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from numaward.cli.connection import refuse_beside_node
from numaward.cli.options import (
    EXIT_NO,
    Format,
    NewConfigOption,
    NewVersionOption,
    NodeNameOption,
    NodesOption,
    OutputOption,
    RootOption,
)
from numaward.cli.output import asking_nodes, show, show_json
from numaward.model.errors import InputError
from numaward.model.kubelet import minor_version
from numaward.report.preflight import preflight_json

if TYPE_CHECKING:
    from numaward.kubernetes.kubelet.given import GivenSettings


def preflight(
    context: typer.Context,
    kubelet_config: NewConfigOption = None,
    pods: Annotated[
        Path | None, typer.Option(help="The pods to judge: `kubectl get pods -A -o json`, or manifests.")
    ] = None,
    node_name: NodeNameOption = None,
    root: RootOption = Path("/"),
    node: NodesOption = None,
    kubelet_version: NewVersionOption = None,
    output: OutputOption = Format.TEXT,
) -> None:
    """Check new kubelet settings or an upgrade against a node.

    It changes nothing. Run it as root, so that it can read the kubelet's checkpoints.

    Exit status 1 if there is a blocker.
    """
    from numaward.cli.render.preflight import preflight_text
    from numaward.kubernetes.manifests.node_pods import read_listing, read_node_pods
    from numaward.nodes.local import LocalOptions, open_node
    from numaward.nodes.preflight import check_node

    written, version = read_change(kubelet_config, kubelet_version)
    if node:
        from numaward.cli.fleet import answered, show_preflights
        from numaward.fleet.offline import offline_fleet
        from numaward.fleet.questions import preflight_on

        refuse_beside_node(context, "root", "node_name")
        listing = read_listing([pods]) if pods else None
        with asking_nodes() as progress:
            answers = preflight_on(offline_fleet(node, LocalOptions(), progress), written, version, listing)
        show_preflights(answered(answers), as_json=output is Format.JSON)
        return
    given = read_node_pods([pods], node_name) if pods else None
    verdict = check_node(open_node(root).present(), written, version, given, given.node_name if given else node_name)
    if output is Format.JSON:
        show_json(preflight_json(verdict))
    else:
        show(*preflight_text(verdict))
    if verdict.blockers:
        raise typer.Exit(EXIT_NO)


def read_change(config: Sequence[Path] | None, version: str | None) -> tuple[GivenSettings | None, str | None]:
    """The new settings and the new minor version, of which one must be given. Raises InputError."""
    from numaward.kubernetes.kubelet.given import read_given

    if not config and version is None:
        raise InputError("nothing to check; give the new --kubelet-config, the new --kubelet-version, or both")
    minor = None if version is None else minor_version(version)
    return read_given(config) if config else None, minor
