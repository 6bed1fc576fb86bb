"""A placement decision and its explanation, as text."""

from collections.abc import Iterable, Sequence

from rich.console import Group, RenderableType
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from numaward.model.decision import UNDECIDED, ContainerPlacement, Decision
from numaward.model.explanation import Explanation, Fix, Outlook, Supply
from numaward.model.wording import some
from numaward.placement.refusal import spelled
from numaward.placement.releases import DEFAULT_RELEASE

_MOST_ROWS = 8  # of each list; -o json has all
_OUTLOOKS = {
    Outlook.NOT_NOW: ("Not now", "yellow", "other pods are in the way."),
    Outlook.NEVER_HERE: ("Never here", "red", "as it is, not even the empty node would admit it."),
}


def decision_text(subject: str, decision: Decision) -> RenderableType:
    """The decision for people: the verdict first, and then what could not be checked."""
    shared = [Text(f"Shared pool: {decision.shared_cpus}")] if decision.shared_cpus else []
    return Group(*_verdict(subject, decision), *shared, *_caveats(decision))


def _verdict(subject: str, decision: Decision) -> list[RenderableType]:
    if decision.admitted:
        heading = Text.assemble((subject, "bold"), ": ", ("admitted", "green"))
        return [heading, containers_table(decision.containers)] if decision.containers else [heading]
    verdict = ("cannot tell", "yellow") if decision.reason == UNDECIDED else (f"rejected ({decision.reason})", "red")
    return [Text.assemble((subject, "bold"), ": ", verdict), Padding.indent(Text(str(decision.message)), 2)]


def _caveats(decision: Decision) -> list[Text]:
    """The gaps, but for those that the message of an undecided verdict has named already."""
    gaps = [gap for gap in decision.unchecked if str(gap) not in (decision.message or "")]
    return [Text.assemble(("Not checked: ", "yellow"), str(gap)) for gap in gaps]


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


def explanation_text(subject: str, explanation: Explanation) -> RenderableType:
    parts: list[RenderableType] = _verdict(subject, explanation.decision)
    if explanation.supplies:
        parts += ["", _supplies_table(explanation.supplies)]
    if explanation.outlook and explanation.supplies:
        verdict, colour, why = _OUTLOOKS[explanation.outlook]
        parts += ["", Text.assemble((verdict, f"bold {colour}"), ": ", why)]
    if explanation.pin_faults:
        partly = any(container.cpus for container in explanation.decision.containers)
        parts += ["", Text("Why the rest is not pinned" if partly else "Not pinned", "bold yellow")]
        for fault in explanation.pin_faults[:_MOST_ROWS]:
            parts.append(Padding.indent(Text.assemble(fault.message, "\n", (fault.field, "cyan")), 2))
        parts += _left_out(explanation.pin_faults)
    if explanation.fixes:
        parts += ["", Text.assemble(("What would work", "bold"), (" (each was simulated)", "dim"))]
        parts.append(_fixes_table(explanation.fixes))
    parts += ["", *_caveats(explanation.decision)]
    version = explanation.kubelet_modelled or DEFAULT_RELEASE.version
    parts += [Text(note, "dim") for note in (*explanation.notes, f"Decided as kubelet {version} does.")]
    return Group(*parts)


def _supplies_table(supplies: Sequence[Supply]) -> Table:
    table = Table(box=None, header_style="dim", padding=(0, 0, 0, 2))
    table.add_column("resource", overflow="fold")
    for title in ("needs", "NUMA node", "free", "of"):
        table.add_column(title, justify="right", no_wrap=True)
    table.add_column("held by", overflow="fold")
    for supply in supplies:
        heading = Text(supply.resource, "bold red" if supply.blocked else ""), spelled(supply.resource, supply.needed)
        roomiest = sorted(supply.shares, key=lambda share: share.free, reverse=True)[:_MOST_ROWS]
        for row, share in enumerate(share for share in supply.shares if share in roomiest):
            table.add_row(
                *(("", "") if row else heading),
                "all" if share.numa_nodes is None else str(share.numa_nodes or "unknown"),
                Text(spelled(supply.resource, share.free), "red" if share.free < supply.needed else "green"),
                spelled(supply.resource, share.total),
                some(f"{each.pod} ({spelled(supply.resource, each.amount)})" for each in share.holders),
            )
        for line in _left_out(supply.shares):
            table.add_row("", "", "", "", "", line)
    return table


def _left_out(items: Sequence[object]) -> list[Text]:
    return [Text(f"  and {len(items) - _MOST_ROWS} more (see -o json)", "dim")] if items[_MOST_ROWS:] else []


def _fixes_table(fixes: Sequence[Fix]) -> Table:
    table = Table.grid(padding=(0, 1, 0, 0))
    table.add_column(no_wrap=True)
    table.add_column(overflow="fold")
    for number, fix in enumerate(fixes, 1):
        lines = [Text(fix.summary)]
        lines += [
            Text(f"{change.field}: {change.value or '(remove)'}", "cyan")
            for change in fix.changes[:_MOST_ROWS]
            if change.field not in fix.summary
        ]
        table.add_row(f"  {number}.", Group(*lines, *_left_out(fix.changes), Text(f"Price: {fix.price}.", "dim")))
    return table
