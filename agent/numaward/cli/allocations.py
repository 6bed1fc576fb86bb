"""`numaward allocations`: list what the agent holds."""

from __future__ import annotations

import sys
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from rich.console import RenderableType
from rich.table import Table
from rich.text import Text

from numaward.cli.connection import SocketOption, asks_agent, connect, silence_grpc
from numaward.cli.decisions import containers_json
from numaward.cli.json_values import kernel_list, rfc3339
from numaward.cli.options import Format, OutputOption
from numaward.cli.output import show, show_json
from numaward.model.allocation import Owner
from numaward.model.errors import InputError
from numaward.model.idset import IdSet

if TYPE_CHECKING:
    from numaward._wire.allocations import ListedAllocation, Listing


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
        from numaward._wire.allocations import decode_listing

        for listing in map(decode_listing, agent.watch() if watch else [agent.allocations()]):
            if output is Format.JSON:
                show_json(listing_json(listing))
            else:
                show(*_listing_text(listing, datetime.now(UTC)), *([""] if watch else []))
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
    from numaward.daemon.snapshot_agent import stored_listing
    from numaward.host.archive import open_root
    from numaward.host.snapshot import taken_at

    root = open_root(path)
    listing = stored_listing(root)
    if output is Format.JSON:
        show_json(listing_json(listing))
    else:
        show(*_listing_text(listing, datetime.fromtimestamp(taken_at(root) or 0, UTC)))


def listing_json(listing: Listing) -> dict[str, object]:
    unknown = listing.ledger_problem and not listing.allocations
    return {
        "allocations": None if unknown else [allocation_json(each) for each in listing.allocations],
        "shared_cpus": kernel_list(listing.shared_cpus),
        "owner": listing.owner,
        "revision": listing.revision,
        "ledger_problem": listing.ledger_problem,
        "warnings": list(listing.warnings),
    }


def allocation_json(allocation: ListedAllocation) -> dict[str, object]:
    pod = allocation.pod
    return {
        "id": allocation.id,
        "namespace": pod and pod.namespace,
        "name": pod and pod.name,
        "uid": (pod and pod.uid) or None,
        "containers": containers_json(allocation.containers),
        "holder": {"kind": allocation.holder, "pid": allocation.pid},
        "enforced": allocation.enforced,
        "created_at": rfc3339(allocation.created_at.timestamp()),
        "expires_at": allocation.expires_at and rfc3339(allocation.expires_at.timestamp()),
    }


def _listing_text(listing: Listing, now: datetime) -> list[RenderableType]:
    parts: list[RenderableType] = [Text.assemble(("Warning: ", "yellow"), each) for each in listing.warnings]
    if listing.ledger_problem:
        parts.append(Text.assemble(("The ledger is unusable: ", "red"), listing.ledger_problem))
    if listing.allocations:
        parts.append(_table(listing, now))
    elif not listing.ledger_problem:
        parts.append("No allocations.")
    if listing.owner is Owner.KUBELET:
        fate = "these allocations are inactive" if listing.allocations else "its assignments are not listed here"
        parts.append(Text(f"The kubelet owns this node's CPUs; {fate}.", "yellow"))
    if listing.shared_cpus:
        parts.append(f"Shared pool: {listing.shared_cpus}")
    return parts


def _table(listing: Listing, now: datetime) -> Table:
    table = Table(box=None, header_style="dim", pad_edge=False)
    table.add_column("id", no_wrap=True)  # it is there to be copied
    for title in ("pod", "CPUs", "NUMA", "devices", "holder", "age", "expires"):
        table.add_column(title, overflow="fold")
    for each in listing.allocations:
        table.add_row(
            each.id,
            str(each.pod or "-"),
            str(IdSet.union(container.cpus for container in each.containers if container.cpus) or "shared"),
            str(IdSet.union(container.numa_nodes for container in each.containers if container.numa_nodes) or "any"),
            str(len({device for container in each.containers for device in container.devices}) or "-"),
            f"pid {each.pid}" if each.pid else each.holder or "unknown",
            _span(now - each.created_at),
            f"in {_span(each.expires_at - now)}" if each.expires_at else "never",
        )
    return table


def _span(length: timedelta) -> str:
    """In the largest unit of which there are at least two."""
    seconds = max(0, round(length.total_seconds()))
    for unit, size in (("d", 86400), ("h", 3600), ("m", 60)):
        if seconds >= 2 * size:
            return f"{seconds // size}{unit}"
    return f"{seconds}s"
