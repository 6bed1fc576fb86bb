"""`numaward plan`: follow manifests from `kubectl apply` to their CPUs, offline."""

from pathlib import Path
from typing import Annotated

import typer

from numaward.cli.options import EXIT_NO, FilesOption, Format, KubeletConfigOption, OutputOption
from numaward.cli.output import placing, show, show_json
from numaward.model.cluster.constraints import Scoring
from numaward.model.errors import InputError

_MAX_PLACED_PODS = 150_000  # as many as Kubernetes supports in one cluster


def plan(
    files: FilesOption,
    node: Annotated[
        list[Path] | None,
        typer.Option(metavar="<path>", help="A snapshot, a folder of them, or Node manifests. Repeatable."),
    ] = None,
    scoring: Annotated[
        Scoring,
        typer.Option(metavar=f"<{'|'.join(Scoring)}>", case_sensitive=False, help="How the scheduler ranks nodes."),
    ] = Scoring.LEAST_ALLOCATED,
    load: Annotated[
        list[str] | None,
        typer.Option(
            metavar="<[namespace/]name[:resource]=quantity>",
            help="An autoscaled workload's total use, of CPU unless a resource is named. Repeatable.",
        ),
    ] = None,
    autopilot: Annotated[bool, typer.Option("--autopilot", help="Apply GKE Autopilot's rules.")] = False,
    no_bursting: Annotated[bool, typer.Option("--no-bursting", help="An Autopilot cluster without bursting.")] = False,
    fair_sharing: Annotated[bool, typer.Option("--fair-sharing", help="Kueue has fair sharing on.")] = False,
    kubelet_config: KubeletConfigOption = None,
    output: OutputOption = Format.TEXT,
) -> None:
    """Show what a cluster would do with manifests.

    Exit status 1 if a pod would not run, or if that cannot be told.
    """
    from numaward.cli.loads import read_loads
    from numaward.cli.render.plan import plan_text
    from numaward.kubernetes.documents.reader import name_of, read_documents
    from numaward.kubernetes.manifests import autoscalers, nodes
    from numaward.kubernetes.manifests.autopilot import read_autopilot_figures
    from numaward.kubernetes.manifests.objects import objects, workloads
    from numaward.kubernetes.manifests.pod_validation import first_fault
    from numaward.kubernetes.manifests.workloads import read_manifests
    from numaward.nodes.hosts import read_hosts
    from numaward.nodes.local import LocalOptions
    from numaward.planning import plan as stages
    from numaward.planning.autopilot import Autopilot
    from numaward.report.plan import plan_json

    if no_bursting and not autopilot:
        raise InputError("--no-bursting is a property of an Autopilot cluster; add --autopilot")
    found = list(objects(read_documents(files)))
    if not found:
        raise InputError(f"{', '.join(map(name_of, files))}: holds no manifests; give a workload, such as a Deployment")
    rules = Autopilot(read_autopilot_figures(), bursting=not no_bursting) if autopilot else None
    given, scalers = read_manifests(found, (nodes.KIND, autoscalers.KIND)), autoscalers.read_autoscalers(found)
    loads, hosts = read_loads(load or (), scalers), read_hosts(node or (), found, LocalOptions(kubelet_config or ()))
    if kubelet_config and not any(host.kubelet for host in hosts):
        raise InputError("--kubelet-config is for the snapshots of --node, and there are none; add one")
    for pod in () if given.workloads else workloads(found):
        if pod.status and pod.status.rejection:
            cause = f"it was rejected ({pod.status.rejection}), and has ended"
            raise pod.document.error(f"{cause}; ask `numaward explain` why, or plan the workload that made it")
    if scoring is not Scoring.LEAST_ALLOCATED and not hosts:
        raise InputError("--scoring ranks nodes, and there are none; add --node")
    pods = sum(len(hosts) if each.replicas is None else each.replicas for each in given.workloads)
    if hosts and pods > _MAX_PLACED_PODS:
        cause = f"asks for {pods:,} pods, past the limit of {_MAX_PLACED_PODS:,}"
        raise InputError(f"{', '.join(map(name_of, files))}: {cause}; check the replicas, or plan fewer workloads")
    with placing() as progress:
        result = stages.plan(
            given,
            first_fault,
            autopilot=rules,
            fair_sharing=fair_sharing,
            hosts=hosts,
            scoring=scoring,
            autoscalers=scalers,
            loads=loads,
            progress=progress,
        )
    if output is Format.JSON:
        show_json(plan_json(result))
    else:
        show(plan_text(result))
    if not all(each.runs for each in result.workloads):
        raise typer.Exit(EXIT_NO)
