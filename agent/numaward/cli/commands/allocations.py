"""`numaward allocations`: list what the agent holds."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from numaward.cli.connection import SocketOption, asking, silence_grpc, was_typed
from numaward.cli.options import Format, OutputOption
from numaward.cli.output import show, show_json


def allocations(
    context: typer.Context,
    socket: SocketOption = None,
    root: Annotated[Path | None, typer.Option(help="A snapshot, to list what the agent held then.")] = None,
    watch: Annotated[bool, typer.Option("-w", "--watch", help="List again after every change, until Ctrl-C.")] = False,
    output: OutputOption = Format.TEXT,
) -> None:
    """List the allocations that the agent holds."""
    silence_grpc()
    from numaward.cli.render.allocations import listing_text
    from numaward.host.root import DirectoryRoot
    from numaward.host.snapshot import is_snapshot
    from numaward.nodes.local import open_node
    from numaward.report.decisions import listing_json

    # In the agent's own pod, NUMAWARD_ROOT names the host, and the agent is still the one to ask.
    named = root and (was_typed(context, "root") or root.is_file() or is_snapshot(DirectoryRoot(root)))
    with asking(context, socket, ["root"] if named else [], lambda: open_node(root or Path("/"))) as node:
        for listing, now in node.allocations(watch=watch):
            if output is Format.JSON:
                show_json(listing_json(listing))
            else:
                show(*listing_text(listing, now), *([""] if watch else []))
            sys.stdout.flush()
