"""A placement decision, as JSON and as text."""

from __future__ import annotations

from collections.abc import Iterable

from rich.console import Group, RenderableType
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from numaward.model.decision import ContainerPlacement, Decision


def decision_text(subject: str, decision: Decision, *, pool: bool = True) -> RenderableType:
    """What could not be checked comes first, since it qualifies all that follows."""
    lines: list[RenderableType] = [Text.assemble(("Not checked: ", "yellow"), str(gap)) for gap in decision.unchecked]
    if decision.admitted:
        verdict = "admitted, as far as checked" if decision.unchecked else "admitted"
        lines += [Text.assemble((subject, "bold"), ": ", (verdict, "green")), containers_table(decision.containers)]
    else:
        lines.append(Text.assemble((subject, "bold"), ": ", (f"rejected ({decision.reason})", "red")))
        lines.append(Padding.indent(Text(str(decision.message)), 2))
    if pool and decision.shared_cpus:
        lines.append(Text(f"Shared pool: {decision.shared_cpus}"))
    return Group(*lines)


def containers_table(containers: Iterable[ContainerPlacement]) -> Table:
    table = Table(box=None, header_style="dim", padding=(0, 0, 0, 2))
    for title in ("container", "CPUs", "NUMA nodes", "memory on", "devices"):
        table.add_column(title, overflow="fold")
    for container in containers:
        table.add_row(
            container.name,
            str(container.cpus or "shared"),
            str(container.numa_nodes or "any"),
            str(container.mems or "any"),
            " ".join(device.id for device in container.devices) or "-",
        )
    return table
