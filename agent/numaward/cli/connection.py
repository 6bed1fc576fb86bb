"""How commands reach the agent, and what its errors mean for the exit status."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from numaward.model.errors import AgentUnreachable, InputError
from numaward.paths import find_socket

if TYPE_CHECKING:
    from numaward.client import Client
    from numaward.nodes.node import Node

SocketOption = Annotated[
    Path | None, typer.Option("--socket", help="The agent's socket. Default: that of `numaward serve`.", readable=False)
]


def was_typed(context: typer.Context, option: str) -> bool:
    return getattr(context.get_parameter_source(option), "name", None) == "COMMANDLINE"


def refuse_beside_node(context: typer.Context, *options: str) -> None:
    """Raises InputError if one of these options, which are about a single node, was typed beside --node."""
    for each in context.command.params:
        if each.name in options and was_typed(context, each.name):
            raise InputError(f"{max(each.opts, key=len)} does not go with --node; give one or the other")


def _asks_agent(context: typer.Context, socket: Path | None, local_options: Sequence[str]) -> bool:
    """Whether to ask the agent. What was typed beats the environment, and that beats the defaults."""

    if local := next((name for name in local_options if was_typed(context, name)), None):
        if was_typed(context, "socket"):
            flag = next(max(each.opts, key=len) for each in context.command.params if each.name == local)
            raise InputError(f"{flag} does not go with --socket, as the agent has its own; give one or the other")
        return False
    from_environment = any(getattr(context.get_parameter_source(n), "name", "") != "DEFAULT" for n in local_options)
    return socket is not None or not local_options or (not from_environment and find_socket().exists())


@contextmanager
def asking(
    context: typer.Context, socket: Path | None, local_options: Sequence[str], open_local: Callable[[], Node]
) -> Iterator[Node]:
    """The node that a command asks: the agent if one runs, unless one of `local_options` is given."""
    if _asks_agent(context, socket, local_options):
        with connect(socket) as client:
            from numaward.nodes.agent import AgentNode

            yield AgentNode(client)
    else:
        yield open_local()


def silence_grpc() -> None:
    """Keeps gRPC from logging what we report in our own words. Call this before importing it."""
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")


@contextmanager
def connect(socket: Path | None) -> Iterator[Client]:
    """A client whose errors become exit statuses: 2 for a call that the agent turns down, 3 for one that it fails."""
    silence_grpc()
    from grpc import StatusCode

    from numaward.client import AgentError, Client, Unreachable

    try:
        with Client(socket) as client:
            yield client
    except AgentError as error:
        broken = isinstance(error, Unreachable) or error.code in (StatusCode.INTERNAL, StatusCode.UNKNOWN)
        raise (AgentUnreachable if broken else InputError)(str(error)) from error
    except ValueError as error:
        raise InputError(f"the request cannot be sent: {error}") from error
