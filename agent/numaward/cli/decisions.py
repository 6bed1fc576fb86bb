"""A placement decision, as JSON and as text."""

from __future__ import annotations

from collections.abc import Iterable

from rich.console import Group, RenderableType
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from numaward.cli.json_values import cause_json, kernel_list
from numaward.model.decision import ContainerPlacement, Decision, PluginDevice


def containers_json(containers: Iterable[ContainerPlacement]) -> dict[str, object]:
    return {container.name: _container_json(container) for container in containers}


def decision_json(decision: Decision) -> dict[str, object]:
    return {
        "admitted": decision.admitted,
        "reason": decision.reason,
        "message": decision.message,
        "cause": cause_json(decision.cause),
        "containers": containers_json(decision.containers),
        "shared_cpus": str(decision.shared_cpus),
        "allocation_id": decision.allocation_id,
        "enforced": decision.enforced,
        "unchecked": list(decision.unchecked),
    }


def decision_text(subject: str, decision: Decision, *, pool: bool = True) -> RenderableType:
    """What could not be checked comes first, since it qualifies all that follows."""
    lines: list[RenderableType] = [Text.assemble(("Not checked: ", "yellow"), gap) for gap in decision.unchecked]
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


def _container_json(container: ContainerPlacement) -> dict[str, object]:
    devices: dict[str, list[PluginDevice]] = {}
    for device in container.devices:
        devices.setdefault(device.resource, []).append(device)
    return {
        "cpus": kernel_list(container.cpus),
        "mems": kernel_list(container.mems),
        "numa_nodes": kernel_list(container.numa_nodes),
        "device_numa": {name: sorted(n for each in held for n in each.numa_nodes) for name, held in devices.items()},
        "device_ids": {name: [each.id for each in held] for name, held in devices.items()},
    }
