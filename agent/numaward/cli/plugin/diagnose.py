"""`kubectl numaward diagnose`: why a workload is slow, on whichever nodes it runs."""

from __future__ import annotations

import time
from collections import defaultdict
from typing import TYPE_CHECKING, Annotated

import typer

from numaward.cli.options import ByTimeOption, Format, OutputOption, SinceOption, UntilOption, seconds
from numaward.cli.output import note
from numaward.cli.plugin import options
from numaward.cli.times import time_range
from numaward.model.errors import InputError
from numaward.model.findings import Subject
from numaward.model.history import Query

if TYPE_CHECKING:
    from numaward.fleet.cluster import Cluster
    from numaward.fleet.kubectl import Object


def diagnose(
    command: typer.Context,
    target: Annotated[
        str | None, typer.Argument(metavar="TYPE/NAME", help="A pod, a workload or node/NAME. Default: the namespace.")
    ] = None,
    namespace: options.Namespace = None,
    everywhere: Annotated[bool, typer.Option("-A", "--all-namespaces", help="Everything on every node.")] = False,
    selector: Annotated[
        str | None, typer.Option("-l", "--selector", metavar="<labels>", help="Only the pods with these labels.")
    ] = None,
    window: Annotated[
        str | None,
        typer.Option(metavar="<duration>", help="Measure afresh for this long. Default: the latest findings."),
    ] = None,
    since: SinceOption = None,
    until: UntilOption = None,
    by_time: ByTimeOption = False,
    verbose: Annotated[bool, typer.Option("-v", "--verbose", help="Every finding in full, and every reason.")] = False,
    output: OutputOption = Format.TEXT,
    context: options.Context = None,
    kubeconfig: options.Kubeconfig = None,
    agent_namespace: options.AgentNamespace = options.DEFAULT_AGENT_NAMESPACE,
    timeout: options.Timeout = options.DEFAULT_TIMEOUT,
    parallel: options.Parallel = options.DEFAULT_PARALLEL,
) -> None:
    """Say why a workload is slow, with all of its replicas as one answer."""
    from numaward.cli.fleet import show_diagnoses, show_histories
    from numaward.fleet.questions import diagnose_on, recall_on

    if target and (everywhere or selector):
        raise InputError(f"{target} does not go with --all-namespaces or --selector; give one or the other")
    kind, _, name = (target or "").rpartition("/")
    one_node = [name] if kind in ("node", "nodes", "no") else None
    if since is not None or until is not None:
        if window:
            raise InputError("--window measures now, and does not go with --since or --until")
        time_range(since, until, time.time())  # a mistyped time is refused before any node is asked
        with options.reaching(command) as cluster:
            within = None if everywhere else namespace or cluster.own_namespace
            targets = [None] if one_node else _targets(cluster, within, target, selector)
            fleet = cluster.fleet(one_node or cluster.nodes())
            past = recall_on(fleet, lambda now: Query(None, *time_range(since, until, now)), targets)
        show_histories(past, as_json=output is Format.JSON, by_time=by_time)
        return
    if by_time:
        raise InputError("--by-time orders the agents' history; add --since or --until")
    length = seconds(window, "--window", within=("100ms", "1m")) if window else None
    with options.reaching(command, length or 0) as cluster:
        if one_node or (everywhere and not selector):
            answers = diagnose_on(cluster.fleet(one_node or cluster.nodes()), None, length)
        else:
            within = None if everywhere else namespace or cluster.own_namespace
            chosen = [f"--selector={selector}"] if selector else []
            pods = cluster.workload(within or "", target)[1] if target else cluster.pods(within, *chosen)
            by_node = _running(pods, target or selector or f"the namespace {within}")
            answers = diagnose_on(cluster.fleet(by_node), None, length, by_node)
    show_diagnoses(answers, as_json=output is Format.JSON, verbose=verbose)


def _targets(cluster: Cluster, namespace: str | None, target: str | None, selector: str | None) -> list[str | None]:
    """What to look for in the agents' histories. Replicas go by their workload's name, as they may be gone by now."""
    from numaward.diagnosis.targets import workload_of
    from numaward.fleet.cluster import name_of

    if not selector:
        return [f"{namespace}/{target.rpartition('/')[2]}" if target else namespace]
    if not (pods := cluster.pods(namespace, f"--selector={selector}")):
        raise InputError(f"no pod matches {selector} now, so the workloads that it means are not known")
    return [*sorted({f"{each['metadata']['namespace']}/{workload_of(name_of(each))}" for each in pods})]


def _running(pods: list[Object], asked: str) -> dict[str, list[Subject]]:
    """The running pods by node. Raises InputError if there is none, since that must not read as healthy."""
    from numaward.fleet.cluster import name_of, node_of, phase_of
    from numaward.fleet.objects import status_of

    by_node = defaultdict(list)
    for pod in pods:
        if phase_of(pod) == "Running":
            by_node[node_of(pod)].append(Subject(pod["metadata"]["namespace"], name_of(pod)))
    stuck = [(pod, status.rejection) for pod in pods if (status := status_of(pod)).rejection or not status.node_name]
    why = ""
    if stuck:
        pod, rejection = stuck[-1]
        why = f"{name_of(pod)} {f'was rejected ({rejection})' if rejection else 'waits for a node'}"
        why += f"; `kubectl numaward explain -n {pod['metadata']['namespace']} pod/{name_of(pod)}` tells why"
    if not by_node:
        raise InputError(f"{asked}: it has no running pod" + (f": {why}" if why else ""))
    if why:
        note(why)
    return by_node
