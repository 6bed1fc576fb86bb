"""`numaward preflight`: would this kubelet configuration be safe on this node?"""

from __future__ import annotations

import posixpath
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from numaward.cli.options import EXIT_NO, Format, KubeletVersionOption, NodeNameOption, OutputOption, RootOption
from numaward.cli.output import show, show_json
from numaward.report.preflight import preflight_json

if TYPE_CHECKING:
    from numaward.model.preflight import PresentNode


def preflight(
    kubelet_config: Annotated[
        list[Path],
        typer.Option(metavar="<path>", help="The new configuration: a file, drop-ins, flags or /configz. Repeatable."),
    ],
    pods: Annotated[
        Path | None, typer.Option(help="The pods to judge: `kubectl get pods -A -o json`, or manifests.")
    ] = None,
    node_name: NodeNameOption = None,
    root: RootOption = Path("/"),
    kubelet_version: KubeletVersionOption = None,
    output: OutputOption = Format.TEXT,
) -> None:
    """Check new kubelet settings against a node and its pods.

    It changes nothing. Run it as root, so that it can read the kubelet's checkpoints.

    Exit status 1 if there is a blocker.
    """
    from numaward.cli.render.preflight import preflight_text
    from numaward.kubernetes.kubelet.config import read_proposal
    from numaward.kubernetes.manifests.node_pods import read_node_pods
    from numaward.placement.preflight import verdict as judge

    proposal = read_proposal(kubelet_config)
    given = read_node_pods([pods], node_name) if pods else None
    verdict = judge.preflight(proposal, _read(root, kubelet_version), given, given.node_name if given else node_name)
    if output is Format.JSON:
        show_json(preflight_json(verdict))
    else:
        show(*preflight_text(verdict))
    if verdict.blockers:
        raise typer.Exit(EXIT_NO)


def _read(path: Path, version: str | None) -> PresentNode:
    from numaward.host.archive import open_root
    from numaward.model.cgroups import CGROUP_TOP, CgroupMounts
    from numaward.model.kubelet import CPU_CHECKPOINT, MEMORY_CHECKPOINT, minor_version
    from numaward.model.preflight import PresentNode
    from numaward.sampling.node import read_node
    from numaward.state.kubelet.node import devices_of

    root = open_root(path)
    reading = read_node(root, kubelet_version=version)
    kubelet, mounts = reading.kubelet, CgroupMounts.among(root.names(CGROUP_TOP))
    version = version or kubelet.version
    return PresentNode(
        machine=reading.machine,
        devices=devices_of(reading.machine, kubelet),
        cgroup_version=mounts.version if mounts else None,
        has_kubelet=kubelet.present,
        kubelet_version=minor_version(version) if version else None,
        settings=kubelet.settings,
        cpu_checkpoint=kubelet.cpu_checkpoint,
        memory_checkpoint=kubelet.memory_checkpoint,
        malformed_checkpoints=tuple(
            posixpath.basename(file)
            for file in (CPU_CHECKPOINT, MEMORY_CHECKPOINT)
            if any(file in problem for problem in kubelet.checkpoint_problems)
        ),
    )
