"""`numaward allocations`: list what the agent holds."""

from __future__ import annotations

import sys
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from numaward.cli.connection import SocketOption, asks_agent, connect, silence_grpc
from numaward.cli.options import Format, OutputOption
from numaward.cli.output import show, show_json
from numaward.cli.render.allocations import listing_text
from numaward.model.errors import InputError
from numaward.report.decisions import listing_json

if TYPE_CHECKING:
    pass


def allocations(
    context: typer.Context,
    socket: SocketOption = None,
    root: Annotated[Path | None, typer.Option(help="A snapshot, to list what the agent held then.")] = None,
    watch: Annotated[bool, typer.Option("-w", "--watch", help="List again after every change, until Ctrl-C.")] = False,
    output: OutputOption = Format.TEXT,
) -> None:
    """List the allocations that the agent holds."""
    if root and _names_snapshot(context, socket, root):
        if watch:
            raise InputError("--watch does not go with --root, as a snapshot never changes; give one or the other")
        _list_snapshot(root, output)
        return
    with connect(socket) as agent:
        from numaward.wire.allocations import decode_listing

        for listing in map(decode_listing, agent.watch() if watch else [agent.allocations()]):
            if output is Format.JSON:
                show_json(listing_json(listing))
            else:
                show(*listing_text(listing, datetime.now(UTC)), *([""] if watch else []))
            sys.stdout.flush()


def _names_snapshot(context: typer.Context, socket: Path | None, root: Path) -> bool:
    """In the agent's own pod, NUMAWARD_ROOT names the host, and the agent is still the one to ask."""
    from numaward.host.root import DirectoryRoot
    from numaward.host.snapshot import is_snapshot

    typed = getattr(context.get_parameter_source("root"), "name", None) == "COMMANDLINE"
    stored = root.is_file() or is_snapshot(DirectoryRoot(root))
    return not asks_agent(context, socket, "root") and (typed or stored)


def _list_snapshot(path: Path, output: Format) -> None:
    silence_grpc()
    from numaward.host.archive import open_root
    from numaward.host.snapshot import taken_at
    from numaward.snapshot.agent_records import stored_listing

    root = open_root(path)
    listing = stored_listing(root)
    if output is Format.JSON:
        show_json(listing_json(listing))
    else:
        show(*listing_text(listing, datetime.fromtimestamp(taken_at(root) or 0, UTC)))
