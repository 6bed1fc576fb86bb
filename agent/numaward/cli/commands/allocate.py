"""`numaward allocate`: ask the agent to place a pod."""

from typing import Annotated

import typer

from numaward.cli.connection import SocketOption, connect, silence_grpc
from numaward.cli.options import EXIT_NO, FilesOption, Format, NodeNameOption, OutputOption, PodsOption, seconds
from numaward.cli.output import show, show_json
from numaward.cli.render.decisions import decision_text
from numaward.model.errors import InputError
from numaward.model.idset import MAX_ID
from numaward.report.decisions import decision_json


def allocate(
    pod: Annotated[
        str | None, typer.Argument(metavar="NAMESPACE/NAME", help="Whom it is for. Default: the manifest's pod.")
    ] = None,
    files: FilesOption = [],  # noqa: B006 (typer copies it)
    cpus: Annotated[
        int, typer.Option(metavar="<count>", min=0, max=MAX_ID, help="Exclusive CPUs, in place of a manifest.")
    ] = 0,
    memory: Annotated[str | None, typer.Option(metavar="<quantity>", help="Memory, such as 4Gi.")] = None,
    gpus: Annotated[int, typer.Option(metavar="<count>", min=0, max=MAX_ID, help="NVIDIA GPUs.")] = 0,
    ttl: Annotated[
        str | None, typer.Option(metavar="<duration>", help="End by itself after 90s, 10m or 2h, unless asked again.")
    ] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Decide, but hold nothing.")] = False,
    pods: PodsOption = None,
    node_name: NodeNameOption = None,
    socket: SocketOption = None,
    output: OutputOption = Format.TEXT,
) -> None:
    """Ask the agent to place a pod, and to hold its CPUs.

    Exit status 1 if it is rejected.
    """
    if bool(files) == bool(cpus or gpus or memory is not None):
        raise InputError("say what to place, either with -f POD.yaml or with --cpus, --memory and --gpus")
    lifetime = None if ttl is None else seconds(ttl, "--ttl")
    silence_grpc()
    from numaward.kubernetes.manifests.node_pods import read_node_pods
    from numaward.kubernetes.manifests.objects import read_workload
    from numaward.nodes.agent import manifest_of, manifests_of
    from numaward.wire.decisions import decode_decision

    manifest = manifest_of(read_workload(files)) if files else None
    if pods and not dry_run:
        raise InputError("--pods: it serves only a dry run against the kubelet; add --dry-run")
    running = manifests_of(read_node_pods([pods], node_name).with_finished if pods else None)
    with connect(socket) as agent:
        answer = agent.allocate(
            manifest, pod=pod, cpus=cpus, memory=memory, gpus=gpus, ttl=lifetime, dry_run=dry_run, running=running
        )
        decision = decode_decision(answer)
    if output is Format.JSON:
        show_json(decision_json(decision))
    else:
        subject = pod or ("{namespace}/{name}".format(**manifest["metadata"]) if manifest else "request")
        show(decision_text(subject, decision))
        if dry_run:
            show("This was a dry run: nothing is held.")
        elif decision.allocation_id:
            advice = "" if decision.enforced else " Nothing is pinned: applying it is up to you."
            show(f"Held as {decision.allocation_id}.{advice}")
    if not decision.admitted:
        raise typer.Exit(EXIT_NO)
