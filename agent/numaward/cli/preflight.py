"""`numaward preflight`: would this kubelet configuration be safe on this node?"""

from __future__ import annotations

import posixpath
import shlex
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from numaward.cli.options import EXIT_NO, Format, KubeletVersionOption, NodeNameOption, OutputOption, RootOption
from numaward.cli.output import show, show_json

if TYPE_CHECKING:
    from numaward.model.preflight import PodForecast, Preflight, PresentNode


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
    from numaward.cli.preflight_text import preflight_text
    from numaward.kubernetes.kubelet_config import read_proposal
    from numaward.kubernetes.node_pods import read_node_pods
    from numaward.placement.preflight import verdict as judge

    proposal = read_proposal(kubelet_config)
    given = read_node_pods([pods], node_name) if pods else None
    verdict = judge.preflight(proposal, _read(root, kubelet_version), given, given.node_name if given else node_name)
    if output is Format.JSON:
        show_json(_verdict_json(verdict))
    else:
        show(*preflight_text(verdict))
    if verdict.blockers:
        raise typer.Exit(EXIT_NO)


def _read(path: Path, version: str | None) -> PresentNode:
    from numaward.daemon.node_reading import read_node
    from numaward.host.archive import open_root
    from numaward.kubernetes.checkpoints import CPU_CHECKPOINT, MEMORY_CHECKPOINT
    from numaward.kubernetes.kubelet_version import minor_version
    from numaward.model.cgroups import CGROUP_TOP, CgroupMounts
    from numaward.model.preflight import PresentNode

    root = open_root(path)
    reading = read_node(root, kubelet_version=version)
    kubelet, mounts = reading.kubelet, CgroupMounts.among(root.names(CGROUP_TOP))
    version = version or kubelet.version
    return PresentNode(
        machine=reading.machine,
        devices=reading.devices,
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


def _verdict_json(verdict: Preflight) -> dict[str, object]:
    from numaward.placement.policy import MODELLED_VERSION

    pool = verdict.shared_pool
    return {
        "starts": verdict.starts,
        "blockers": [asdict(blocker) for blocker in verdict.blockers],
        "warnings": [asdict(warning) for warning in verdict.warnings],
        "unchecked": list(verdict.unchecked),
        "pods": [_pod_json(pod) for pod in verdict.pods],
        "order_search": verdict.order_search and asdict(verdict.order_search),
        "shared_pool": pool
        and {
            "cpus": str(pool.cpus),
            "reserved_cpus": str(pool.reserved_cpus),
            "requested_cores": pool.requested.milli / 1000 if verdict.order_search else None,
        },
        "rollout": [
            {"summary": step.summary, "commands": [shlex.join(words) for words in step.commands]}
            for step in verdict.rollout
        ],
        "kubelet_modelled": MODELLED_VERSION,
    }


def _pod_json(pod: PodForecast) -> dict[str, object]:
    return {
        "namespace": pod.ref.namespace,
        "name": pod.ref.name,
        "outcome": pod.outcome,
        "exclusive_cpu_count": pod.exclusive_cpus,
        "pin_faults": [asdict(fault) for fault in pod.pin_faults],
        "reason": pod.refusal and pod.refusal.reason,
        "message": pod.refusal and pod.refusal.message,
        "failing_order": pod.failing_order and [str(ref) for ref in pod.failing_order],
    }
