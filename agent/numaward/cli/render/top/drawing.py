"""Lays `top` out for a given size: a heading, the map of the CPUs, and as many workloads as fit."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Literal

from rich.cells import cell_len, set_cell_size
from rich.console import Group
from rich.text import Text

from numaward.cli.output import printable
from numaward.cli.render.top.map import Marks, busy_percent, draw_map, pod_marks
from numaward.cli.render.topology.words import cpu_list
from numaward.diagnosis.overview import Figure, NoFigure, Overview, Row, pod_name
from numaward.model.findings import Finding, Severity, Subject
from numaward.model.wording import counted

_GAPS = {NoFigure.UNKNOWN: "?", NoFigure.DOES_NOT_APPLY: "-"}
_SIGNS = {Severity.SEVERE: ("!!", "bold red"), Severity.WARNING: ("!", "yellow"), Severity.INFO: ("i", "cyan")}
_USUAL_HEIGHT = 24
_MOST_NODE_FINDINGS = 2
_LEAST_NAME, _MOST_LIST = 16, 17
_NOTABLE_RATIO = 0.005

_Column = list[Text]  # its heading comes first


def draw(overview: Overview, width: int, height: int | None = None) -> Group:
    """The whole view. Without a height every workload is listed, for a view that is printed once."""
    marks = pod_marks(overview.cpus)
    map_height = (height or _USUAL_HEIGHT) * 2 // 5
    cpu_map = draw_map(overview.cpus, marks, width, map_height)
    air = [Text()] if cpu_map and (height is None or len(cpu_map) < map_height) else []
    head = [_heading(overview, width), *air, *cpu_map, Text(), *_remarks(overview)]
    rows = overview.rows
    if height is not None:
        rows = rows[: max(1, height - len(head) - 2)]
    body = _table(rows, marks, width) if rows else [Text("No pod runs here, and no cgroup has a CPU limit.", "dim")]
    lines = [*head, *body]
    lines += [Text()] * (1 if height is None else height - len(lines) - 1)
    lines.append(_footer(rows, len(overview.rows) - len(rows), live=height is not None, width=width))
    for line in lines:
        line.rstrip()
        line.truncate(width, overflow="ellipsis")
    return Group(*lines[:height])


def _heading(overview: Overview, width: int) -> Text:
    span = overview.window_seconds
    load = (
        f"{busy_percent(overview.cpus)} busy over {span:.{int(span < 0.95)}f} s"
        if span
        else "rates need a second sample"
    )
    facts = counted(len(overview.cpus), "CPU"), load
    left = Text(" · ", "dim").join([Text("numaward top", "bold not dim"), *(Text(each, "not dim") for each in facts)])
    found = Counter(each.severity for row in overview.rows for each in row.findings)
    found.update(each.severity for each in overview.node_findings)
    tallies = [Text(f"{sign} {found[each]} {each}", style) for each, (sign, style) in _SIGNS.items() if found[each]]
    while tallies[1:] and left.cell_len + sum(each.cell_len + 2 for each in tallies) > width:
        tallies.pop()
    return _apart(left, Text("  ").join(tallies), width)


def _remarks(overview: Overview) -> Iterator[Text]:
    for finding in overview.node_findings[:_MOST_NODE_FINDINGS]:
        yield Text.assemble(_finding(finding), f": {finding.summary}")
    if overview.unseen:
        yield Text(f"Not seen: {overview.unseen}", "yellow")


def _footer(shown: Sequence[Row], hidden: int, *, live: bool, width: int) -> Text:
    parts = [f"{hidden} more rows" if hidden > 1 else "1 more row"] * bool(hidden) + ["? unknown", "- does not apply"]
    parts += ["+ more findings"] * any(row.findings[1:] for row in shown)
    legend, leave = Text("  ".join(parts), "dim"), ["q quits"] * live
    hints = "  ".join(["why: numaward diagnose", *leave])
    return _apart(legend, Text(hints if legend.cell_len + 2 + len(hints) <= width else "".join(leave), "dim"), width)


def _apart(left: Text, right: Text, width: int) -> Text:
    return Text.assemble(left, " " * max(2, width - left.cell_len - right.cell_len), right)


def _table(rows: Sequence[Row], marks: Marks, width: int) -> list[Text]:
    figures = [
        _column("USE", [_cores(row.used_cores) for row in rows], "right"),
        _column("LIMIT", [_limit(row.limit_cores) for row in rows], "right"),
        _column("THROT", [_share(row.throttled_ratio) for row in rows], "right"),
        _column("WAIT", [_share(row.wait_ratio) for row in rows], "right"),
        _column("REMOTE", [_share(row.remote_ratio) for row in rows], "right"),
    ]
    nodes = _column("NODE", [_place(row, marks) for row in rows])
    cpus = _column("CPUS", [Text(_cut(cpu_list(row.cpus), _MOST_LIST) if row.cpus else "?") for row in rows])
    findings = _column(
        "   FINDING", [_finding(row.findings[0], len(row.findings) - 1) if row.findings else Text() for row in rows]
    )
    longest = max(len("CONTAINER"), *(cell_len(_one_line(str(row.subject))) for row in rows))

    # From the most generous layout to the barest, each with the room that names must be left.
    layouts = (
        ([*figures, nodes, cpus, findings], 2, longest),
        ([*figures, nodes, findings], 2, longest),
        ([*figures, nodes, findings], 1, min(longest, _LEAST_NAME)),
        ([*figures[:3], findings], 1, min(longest, _LEAST_NAME)),
        ([findings], 1, 0),
    )
    for columns, gap, needed in layouts:
        room = width - sum(column[0].cell_len + gap for column in columns)
        if room >= needed:
            break
    room = max(min(room, longest), len("CONTAINER"))
    names = _column("CONTAINER".ljust(room), [_name(row.subject, room) for row in rows])
    lines = [Text(" " * gap).join(cells) for cells in zip(names, *columns, strict=True)]
    lines[0].stylize("bold")
    return lines


def _column(heading: str, cells: Sequence[Text], align: Literal["left", "right"] = "left") -> _Column:
    column = [Text(heading), *cells]
    width = max(cell.cell_len for cell in column)
    for cell in column:
        cell.align(align, width)
    return column


def _name(subject: Subject, room: int) -> Text:
    """A name that fits. It loses the namespace first, then the middle of the pod's, whose end tells replicas apart."""
    namespace, pod, container = (_one_line(part or "") for part in (subject.namespace, subject.pod, subject.container))
    if not pod:
        return Text(_cut(_one_line(str(subject)), room))
    tail = container and f"/{container}"
    if cell_len(f"{namespace}/{pod}{tail}") <= room:
        return Text.assemble((f"{namespace}/", "dim"), pod, (tail, "dim"))
    tail = _cut(tail, max(room // 3, room - cell_len(pod)))
    return Text.assemble(_cut(pod, room - cell_len(tail)), (tail, "dim"))


def _one_line(name: str) -> str:
    return printable(name).replace("\n", "?")


def _cut(text: str, room: int) -> str:
    if cell_len(text) <= room:
        return text
    end = (room - 1) // 2
    return f"{set_cell_size(text, room - 1 - end)}…{set_cell_size(text[::-1], end)[::-1]}"


def _place(row: Row, marks: Marks) -> Text:
    nodes = Text("?", "dim") if row.numa_nodes is None else Text(_cut(str(row.numa_nodes), 7))
    mark = marks.get(pod_name(row.subject)) if row.pinned else None
    return Text.assemble(nodes, " ", mark) if mark else nodes


def _finding(finding: Finding, more: int = 0) -> Text:
    sign, style = _SIGNS[finding.severity]
    return Text.assemble((f"{sign:>2} {finding.rule}", style), ("+" if more else "", "dim"))


def _cores(cores: Figure) -> Text:
    if isinstance(cores, NoFigure):
        return Text(_GAPS[cores], "dim")
    return Text(f"{cores:.{2 if cores < 9.995 else 1 if cores < 99.95 else 0}f}")


def _limit(cores: Figure) -> Text:
    return _cores(cores) if isinstance(cores, NoFigure) else Text(f"{cores:.3g}" if cores < 1000 else f"{cores:.0f}")


def _share(ratio: Figure) -> Text:
    if isinstance(ratio, NoFigure):
        return Text(_GAPS[ratio], "dim")
    return Text(f"{ratio:.0%}") if ratio > _NOTABLE_RATIO else Text("<1%" if ratio else "0%", "dim")
