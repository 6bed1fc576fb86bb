"""`kubectl numaward snapshot`: save many nodes, each as one archive."""

import shlex
from pathlib import Path
from typing import Annotated

import typer

from numaward.cli.options import Format, OutputOption, seconds
from numaward.cli.plugin import options
from numaward.model.errors import InputError
from numaward.model.wording import counted


def snapshot(
    command: typer.Context,
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="Where to save NODE.tar.xz for each node.")],
    selector: options.NodeSelector = None,
    window: Annotated[str, typer.Option(metavar="<duration>", help="The time between a node's two samples.")] = "5s",
    output: OutputOption = Format.TEXT,
    context: options.Context = None,
    kubeconfig: options.Kubeconfig = None,
    agent_namespace: options.AgentNamespace = options.DEFAULT_AGENT_NAMESPACE,
    timeout: options.Timeout = options.SNAPSHOT_TIMEOUT,
    parallel: options.Parallel = options.DEFAULT_PARALLEL,
) -> None:
    """Save the nodes, for `numaward diagnose --node DIR` and its kind.

    They hold names of pods and cgroups, but no environment, secrets, logs or command lines.
    """
    from numaward.cli.fleet import finish, show_answers
    from numaward.nodes.node import Node

    def save(name: str, node: Node) -> Path:
        node.save_snapshot(file := folder / f"{name}.tar.xz", length)
        return file

    length = seconds(window, "--window", within=("100ms", "1m"))
    with options.reaching(command, length) as cluster:
        fleet = cluster.fleet(cluster.nodes(selector))
        try:
            folder.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise InputError(f"{folder}: cannot be made a folder ({error.strerror}); name another") from None
        answers = fleet.ask(save)
    text = f"Saved {counted(len(answers.by_node), 'node')}. Try: numaward diagnose --node {shlex.quote(str(folder))}"
    show_answers(answers, lambda file: {"file": str(file)}, {}, [text], as_json=output is Format.JSON)
    finish(answers)
