"""`kubectl numaward top`: one node's containers, worst first, under a map of its CPUs."""

from __future__ import annotations

import tempfile
from pathlib import Path
from typing import Annotated

import typer

from numaward.cli.options import DrawnFormat, DrawnOutputOption, seconds
from numaward.cli.output import show
from numaward.cli.plugin import options
from numaward.model.errors import AgentUnreachable


def top(
    command: typer.Context,
    node: Annotated[str, typer.Argument(metavar="NODE")],
    window: Annotated[str, typer.Option(metavar="<duration>", help="How long to watch the node.")] = "2s",
    output: DrawnOutputOption = DrawnFormat.TEXT,
    context: options.Context = None,
    kubeconfig: options.Kubeconfig = None,
    agent_namespace: options.AgentNamespace = options.DEFAULT_AGENT_NAMESPACE,
    timeout: options.Timeout = options.SNAPSHOT_TIMEOUT,
) -> None:
    """Show a node's containers, worst first, under a map of its CPUs."""
    from numaward.cli.commands.top import top as show_top

    length, name = seconds(window, "--window", within=("100ms", "1m")), node.removeprefix("node/")
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "node.tar.xz")
        with options.reaching(command, length) as cluster:
            answers = cluster.fleet([name]).ask(lambda _, agent: agent.save_snapshot(file, length))
        if answers.unanswered:
            raise AgentUnreachable(f"{name}: {answers.unanswered[name]}")
        if output is DrawnFormat.TEXT:
            show(f"Node {name}")
        show_top(file, output=output)
