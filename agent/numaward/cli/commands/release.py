"""`numaward release`: give an allocation back."""

from typing import Annotated

import typer

from numaward.cli.connection import SocketOption, connect
from numaward.cli.options import Format, OutputOption
from numaward.cli.output import show, show_json
from numaward.model.idset import IdSet
from numaward.report.decisions import allocation_json, listing_json


def release(
    target: Annotated[str, typer.Argument(metavar="NAMESPACE/NAME|ID", help="A pod, or the id of an allocation.")],
    socket: SocketOption = None,
    output: OutputOption = Format.TEXT,
) -> None:
    """Give an allocation back.

    Releasing what is not held is no error.
    """
    with connect(socket) as agent:
        from numaward.wire.allocations import decode_allocation, decode_listing

        ended = agent.release(pod=target) if "/" in target else agent.release(target)
        released = [decode_allocation(each) for each in ended]
        listing = decode_listing(agent.allocations())
    if output is Format.JSON:
        show_json({"released": [allocation_json(each) for each in released], **listing_json(listing)})
        return
    for each in released:
        cpus = IdSet.union(container.cpus for container in each.containers if container.cpus)
        show(f"Released {each.pod or each.id}" + (f": CPUs {cpus}" if cpus else ""))
    if not released:
        hint = "" if "/" in target else f" To name a pod, write NAMESPACE/{target}."
        show(f"Nothing is held for {target}.{hint}")
    if listing.shared_cpus:
        show(f"Shared pool: {listing.shared_cpus}")
