"""`kubectl numaward nodes`: one line for each node."""

from __future__ import annotations

from dataclasses import asdict
from typing import TYPE_CHECKING

import typer

from numaward.cli.options import Format, OutputOption
from numaward.cli.plugin import options

if TYPE_CHECKING:
    from numaward.model.findings import Diagnosis
    from numaward.model.summary import NodeSummary
    from numaward.nodes.node import Node

_UNWRAPPED = 1000  # a node stays on one line, as in `kubectl get`


def nodes(
    command: typer.Context,
    selector: options.NodeSelector = None,
    output: OutputOption = Format.TEXT,
    context: options.Context = None,
    kubeconfig: options.Kubeconfig = None,
    agent_namespace: options.AgentNamespace = options.DEFAULT_AGENT_NAMESPACE,
    timeout: options.Timeout = options.DEFAULT_TIMEOUT,
    parallel: options.Parallel = options.DEFAULT_PARALLEL,
) -> None:
    """List the nodes: version, policies, room to pin, findings and agent."""
    from numaward.cli.fleet import finish, show_answers
    from numaward.cli.render.fleet import nodes_table

    with options.reaching(command) as cluster:
        answers = cluster.fleet(cluster.nodes(selector)).ask(_look)
    show_answers(answers, _json, {}, nodes_table(answers.by_node), as_json=output is Format.JSON, width=_UNWRAPPED)
    finish(answers)


def _look(name: str, node: Node) -> tuple[NodeSummary, Diagnosis]:
    from numaward.fleet.questions import latest_findings

    return node.summary(), latest_findings(node)


def _json(answer: tuple[NodeSummary, Diagnosis]) -> dict[str, object]:
    from numaward.report.findings import finding_json

    summary, diagnosis = answer
    kubelet = summary.kubelet._asdict() if summary.kubelet else None
    return asdict(summary) | {"kubelet": kubelet, "findings": [finding_json(each) for each in diagnosis.findings]}
