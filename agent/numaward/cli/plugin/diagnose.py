"""`kubectl numaward diagnose`: why a workload is slow, on whichever nodes it runs."""

from __future__ import annotations

import re
import time
from collections import defaultdict
from dataclasses import replace
from typing import TYPE_CHECKING, Annotated

import typer

from numaward.cli.options import ByTimeOption, Format, OutputOption, SinceOption, UntilOption, seconds
from numaward.cli.plugin import options
from numaward.cli.times import time_range
from numaward.model.errors import InputError
from numaward.model.findings import Diagnosis, Subject
from numaward.model.history import Query

if TYPE_CHECKING:
    from numaward.fleet.asking import Answers
    from numaward.fleet.cluster import Cluster
    from numaward.fleet.kubectl import Object

# The types whose pods are named after them, as kubectl spells them.
_NAMES_ITS_PODS = re.compile(
    r"(po|deploy|rs|rc|sts|ds|cj|(pod|deployment|replicaset|replicationcontroller|statefulset|daemonset|job|cronjob)s?)"
    r"(\.v1)?(\.apps|\.batch)?",
    re.IGNORECASE,
)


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
            answers = _diagnose_pods(cluster, pods, target or selector or f"the namespace {within}", length)
    show_diagnoses(answers, as_json=output is Format.JSON, verbose=verbose)


def _targets(cluster: Cluster, namespace: str | None, target: str | None, selector: str | None) -> list[str | None]:
    """What to look for in the agents' histories. Replicas go by their workload's name, as they may be gone by now."""
    from numaward.diagnosis.targets import workload_of
    from numaward.fleet.cluster import name_of

    kind, _, name = (target or "").rpartition("/")
    if not selector and (not kind or _NAMES_ITS_PODS.fullmatch(kind)):
        return [f"{namespace}/{name}" if target else namespace]
    pods = cluster.workload(namespace or "", target)[1] if target else cluster.pods(namespace, f"--selector={selector}")
    if not pods:
        raise InputError(f"no pod matches {target or selector} now, so the workloads that it means are not known")
    return [*sorted({f"{each['metadata']['namespace']}/{workload_of(name_of(each))}" for each in pods})]


def _diagnose_pods(cluster: Cluster, pods: list[Object], asked: str, seconds: float | None) -> Answers[Diagnosis]:
    """Every pod that has not finished is accounted for. Raises InputError if none runs: that is not healthy."""
    from numaward.fleet.asking import LeftOut
    from numaward.fleet.cluster import is_ending, node_of, phase_of
    from numaward.fleet.objects import status_of
    from numaward.fleet.questions import diagnose_on

    by_node = defaultdict(list)
    for pod in filter(_has_started, pods):
        by_node[node_of(pod)].append(_subject(pod))
    unfinished = [pod for pod in pods if not status_of(pod).finished]
    rejected = sorted((pod for pod in pods if status_of(pod).rejection), key=_created)[-1:]  # a storm makes thousands
    if not by_node:
        why = "".join(f": {_subject(pod).pod} {_why_unseen(pod)}" for pod in (unfinished + rejected)[-1:])
        raise InputError(f"{asked}: it has no running pod{why}")
    answers = diagnose_on(cluster.fleet(by_node), None, seconds, by_node)
    seen = {(node, each.namespace, each.pod) for node, told in answers.by_node.items() for each in told.subjects}
    left_out = []
    for pod in unfinished + rejected:
        node, namespace, name = node_of(pod), pod["metadata"]["namespace"], pod["metadata"]["name"]
        if (node, namespace, name) not in seen and not (_has_started(pod) and node in answers.unanswered):
            running = (_has_started(pod) or phase_of(pod) == "Unknown") and not is_ending(pod) and not _waiting(pod)
            left_out.append(LeftOut(namespace, name, node or None, _why_unseen(pod), running))
    if not answers.by_node and not answers.unanswered and not any(each.running for each in left_out):
        raise InputError(f"{asked}: it has no running pod: {left_out[0].pod} {left_out[0].reason}")
    return replace(answers, left_out=tuple(left_out))


def _subject(pod: Object) -> Subject:
    return Subject(pod["metadata"]["namespace"], pod["metadata"]["name"])


def _created(pod: Object) -> str:
    return str(pod["metadata"].get("creationTimestamp") or "")


def _states(pod: Object) -> list[Object]:
    status = pod.get("status", {})
    containers = (*status.get("initContainerStatuses", ()), *status.get("containerStatuses", ()))
    return [each.get("state") or {} for each in containers]


def _has_started(pod: Object) -> bool:
    """A pod is Pending while its init containers run, and those can be slow too."""
    phase = pod.get("status", {}).get("phase")
    return phase == "Running" or (phase == "Pending" and any("running" in each for each in _states(pod)))


def _waiting(pod: Object) -> str:
    """Why none of its containers runs, in the kubelet's word."""
    reasons = [each["waiting"].get("reason") or "waiting" for each in _states(pod) if "waiting" in each]
    return str(reasons[0]) if reasons and not any("running" in each for each in _states(pod)) else ""


def _why_unseen(pod: Object) -> str:
    from numaward.fleet.cluster import is_ending
    from numaward.fleet.objects import status_of

    status, subject = status_of(pod), _subject(pod)
    if status.rejection or not status.node_name:
        why = f"was rejected ({status.rejection})" if status.rejection else "waits for a node"
        return f"{why}; `kubectl numaward explain -n {subject.namespace} pod/{subject.pod}` tells why"
    if is_ending(pod):
        return "is terminating"
    if _waiting(pod) or not _has_started(pod):
        return f"is not running ({_waiting(pod) or status.phase})"
    return "runs, but its agent has not seen it"
