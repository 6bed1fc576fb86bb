"""How commands reach the agent, and what its errors mean for the exit status."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from numaward.model.errors import AgentUnreachable, InputError
from numaward.paths import find_socket

if TYPE_CHECKING:
    from numaward.client import Client

SocketOption = Annotated[
    Path | None, typer.Option("--socket", help="The agent's socket. Default: that of `numaward serve`.", readable=False)
]


def asks_agent(context: typer.Context, socket: Path | None, *local_options: str) -> bool:
    """For a command that can also read a root itself. What was typed beats the environment, and that the defaults."""

    def typed(name: str) -> bool:
        return getattr(context.get_parameter_source(name), "name", None) == "COMMANDLINE"

    if local := next((name for name in local_options if typed(name)), None):
        if typed("socket"):
            flag = next(max(each.opts, key=len) for each in context.command.params if each.name == local)
            raise InputError(f"{flag} does not go with --socket, as the agent has its own; give one or the other")
        return False
    from_environment = any(getattr(context.get_parameter_source(n), "name", "") != "DEFAULT" for n in local_options)
    return socket is not None or (not from_environment and find_socket().exists())


def silence_grpc() -> None:
    """Its C core logs to standard error what we report in our own words. Call this before importing it."""
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")


@contextmanager
def connect(socket: Path | None) -> Iterator[Client]:
    """Status 1 always comes with a decision, so a call that the agent turns down is 2, and one that it fails is 3."""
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
