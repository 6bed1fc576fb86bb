"""`kubectl numaward explain`: why a pod failed, waits or is unpinned, and which nodes would take it."""

from __future__ import annotations

from typing import TYPE_CHECKING, Annotated

import typer

from numaward.cli.options import FilesOption, Format, OutputOption
from numaward.cli.output import note
from numaward.cli.plugin import options
from numaward.model.errors import InputError

if TYPE_CHECKING:
    from numaward.fleet.kubectl import Object


def explain(
    command: typer.Context,
    target: Annotated[
        str | None, typer.Argument(metavar="TYPE/NAME", help="A pod or a workload in the cluster.")
    ] = None,
    files: FilesOption = [],  # noqa: B006 (typer copies it)
    namespace: options.Namespace = None,
    selector: options.NodeSelector = None,
    output: OutputOption = Format.TEXT,
    context: options.Context = None,
    kubeconfig: options.Kubeconfig = None,
    agent_namespace: options.AgentNamespace = options.DEFAULT_AGENT_NAMESPACE,
    timeout: options.Timeout = options.DEFAULT_TIMEOUT,
    parallel: options.Parallel = options.DEFAULT_PARALLEL,
) -> None:
    """Say why a pod failed, waits or is unpinned, or which nodes take one.

    Of a workload, it explains the pod that was rejected last, or else one that waits, or else those that run.

    Exit status 1 if the pod is rejected, or if no node takes it.
    """
    from numaward.cli.fleet import show_explanations
    from numaward.fleet.cluster import node_of
    from numaward.fleet.objects import chosen_in, node_manifests, node_pods
    from numaward.fleet.questions import explain_on
    from numaward.kubernetes.manifests.objects import read_templates

    if bool(target) == bool(files):
        raise InputError("name a pod or a workload, such as deploy/api, or else give a manifest with -f")
    written = read_templates(files) if files else None
    with options.reaching(command) as cluster:
        bound: dict[str, Object] = {}
        if target:
            found, pods = cluster.workload(namespace or cluster.own_namespace, target)
            asked = _worth_explaining(pods) or [found or {}]
            written, bound = (
                chosen_in(asked[0]),
                {node_of(each): each for each in asked if each.get("status", {}).get("phase") and node_of(each)},
            )
            _tell_why_it_waits(asked[0])
        assert written
        anywhere, manifests = written, None if bound else node_manifests(cluster.nodes(selector))
        answers = explain_on(
            cluster.fleet(bound or manifests or ()),
            lambda node: chosen_in(bound[node]) if bound else anywhere,
            lambda node: node_pods(cluster.pods_on(node), node),
            manifests,
        )
    ref = written.templates[0].ref
    subject = f"{ref.namespace}/{target}" if len(bound) > 1 else str(ref)
    show_explanations(subject, answers, as_json=output is Format.JSON, everywhere=bool(bound))


def _worth_explaining(pods: list[Object]) -> list[Object]:
    """A rejection counts only if no pod was admitted after it, or else it would hide a workload that has recovered."""
    from numaward.fleet.cluster import is_ending
    from numaward.fleet.objects import status_of

    pods = [pod for pod in pods if not is_ending(pod)] or pods  # a rollout's old pods have the old requests
    by_age = [
        (pod, status_of(pod)) for pod in sorted(pods, key=lambda pod: pod["metadata"].get("creationTimestamp", ""))
    ]
    decided = [(pod, status) for pod, status in by_age if status.rejection or status.admitted]
    if decided and decided[-1][1].rejection:
        return [decided[-1][0]]
    waiting = [pod for pod, status in by_age if not status.node_name and not status.finished]
    running = [pod for pod, status in by_age if status.node_name and not status.finished]
    return waiting[-1:] or running or [pod for pod, _ in by_age[-1:]]


def _tell_why_it_waits(pod: Object) -> None:
    for condition in pod.get("status", {}).get("conditions") or ():
        if condition.get("type") == "PodScheduled" and condition.get("status") == "False":
            note(f"the scheduler says: {condition.get('message') or condition.get('reason')}")
