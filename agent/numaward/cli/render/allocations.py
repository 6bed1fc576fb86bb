"""The agent's allocations, as a table."""

from rich.console import RenderableType
from rich.table import Table
from rich.text import Text

from numaward.model.allocation import Listing, Owner
from numaward.model.idset import IdSet


def listing_text(listing: Listing, now: float) -> list[RenderableType]:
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


def _table(listing: Listing, now: float) -> Table:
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


def _span(length: float) -> str:
    """The seconds, in the largest unit of which there are at least two."""
    seconds = max(0, round(length))
    for unit, size in (("d", 86400), ("h", 3600), ("m", 60)):
        if seconds >= 2 * size:
            return f"{seconds // size}{unit}"
    return f"{seconds}s"
