"""`numaward preflight`: would this kubelet configuration or version be safe on this node?"""

from __future__ import annotations

import posixpath
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from numaward.cli.options import EXIT_NO, Format, NodeNameOption, OutputOption, RootOption
from numaward.cli.output import show, show_json
from numaward.model.errors import InputError
from numaward.model.kubelet import CPU_CHECKPOINT, MEMORY_CHECKPOINT, SettingsSource, minor_version, moved
from numaward.model.preflight import PresentNode, Proposal
from numaward.report.preflight import preflight_json


def preflight(
    kubelet_config: Annotated[
        list[Path] | None,
        typer.Option(metavar="<path>", help="The new configuration: a file, drop-ins, flags or /configz. Repeatable."),
    ] = None,
    pods: Annotated[
        Path | None, typer.Option(help="The pods to judge: `kubectl get pods -A -o json`, or manifests.")
    ] = None,
    node_name: NodeNameOption = None,
    root: RootOption = Path("/"),
    kubelet_version: Annotated[
        str | None,
        typer.Option(metavar="<version>", help="The version that will run, such as 1.35, to rehearse an upgrade."),
    ] = None,
    output: OutputOption = Format.TEXT,
) -> None:
    """Check new kubelet settings or an upgrade against a node.

    It changes nothing. Run it as root, so that it can read the kubelet's checkpoints.

    Exit status 1 if there is a blocker.
    """
    from numaward.cli.render.preflight import preflight_text
    from numaward.kubernetes.kubelet.given import read_given
    from numaward.kubernetes.manifests.node_pods import read_node_pods
    from numaward.placement.preflight import verdict as judge

    if not kubelet_config and kubelet_version is None:
        raise InputError("nothing to check; give the new --kubelet-config, the new --kubelet-version, or both")
    version = None if kubelet_version is None else minor_version(kubelet_version)
    written = read_given(kubelet_config) if kubelet_config else None
    given = read_node_pods([pods], node_name) if pods else None
    present = _read(root)
    wanted = written.proposal(present, version or present.kubelet_version) if written else _unchanged(present)
    proposal = replace(wanted, kubelet_version=version)
    verdict = judge.preflight(proposal, present, given, given.node_name if given else node_name)
    if output is Format.JSON:
        show_json(preflight_json(verdict))
    else:
        show(*preflight_text(verdict))
    if verdict.blockers:
        raise typer.Exit(EXIT_NO)


def _unchanged(present: PresentNode) -> Proposal:
    if present.settings is None:
        raise InputError("the node's present kubelet settings are not known; give them with --kubelet-config")
    return Proposal(present.settings, present.settings.fail_cgroup_v1, keeps_settings=True)


def _read(path: Path) -> PresentNode:
    from numaward.host.archive import open_root
    from numaward.model.cgroups import CGROUP_TOP, CgroupMounts
    from numaward.sampling.node import read_node
    from numaward.state.kubelet.node import devices_of

    root = open_root(path)
    reading = read_node(root)
    kubelet, mounts = reading.kubelet, CgroupMounts.among(root.names(CGROUP_TOP))
    return PresentNode(
        machine=reading.machine,
        devices=devices_of(reading.machine, kubelet),
        cgroup_version=mounts.version if mounts else None,
        has_kubelet=kubelet.present,
        kubelet_version=minor_version(kubelet.version) if kubelet.version else None,
        settings=None if kubelet.assumed_fields else kubelet.settings,
        kubelet_folder=kubelet.folder,
        settings_have_defaults=kubelet.settings_source is SettingsSource.CONFIGZ,
        cpu_checkpoint=kubelet.cpu_checkpoint,
        memory_checkpoint=kubelet.memory_checkpoint,
        malformed_checkpoints=tuple(
            posixpath.basename(file)
            for file in (CPU_CHECKPOINT, MEMORY_CHECKPOINT)
            if any(moved(file, kubelet.folder) in problem for problem in kubelet.checkpoint_problems)
        ),
    )
