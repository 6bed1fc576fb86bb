"""Draws the CPUs by NUMA node: a bar for how busy each is, over a mark for whose it is.

The larger the machine, the more CPUs share a cell. Colour only repeats what the marks say.
"""

import math
import string
from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby

from rich.text import Text

from numaward.diagnosis.overview import CpuUse, Pool

_BARS = "▁▂▃▄▅▆▇█"
_RESERVED, _SHARED, _OTHER_PODS = "#", "·", "*"
_POD_COLOURS = ("green3", "medium_purple", "dark_turquoise", "dodger_blue1")  # none near a finding's red or yellow
_CLUSTER = 8
_WIDE_CELL, _MOST_WIDE_CPUS = 4, 32
_GUTTER = 2
_LEAST_JOINED = 17  # from this many nodes, their labels would take more room than their CPUs

Marks = Mapping[str, tuple[str, str]]  # by pod, its letter and style
_Cpus = Sequence[CpuUse]
_Block = list[Text]


def pod_marks(cpus: _Cpus) -> Marks:
    """A letter and colour for each pinned pod, in the map's order, so that they stay put while the table reorders."""
    pods = dict.fromkeys(cpu.pod for cpu in cpus if cpu.pod)
    letters = string.ascii_uppercase + string.ascii_lowercase
    return {
        pod: (letters[place : place + 1] or _OTHER_PODS, _POD_COLOURS[place % len(_POD_COLOURS)])
        for place, pod in enumerate(pods)
    }


def draw_map(cpus: _Cpus, marks: Marks, width: int, height: int) -> list[Text]:
    """The finest drawing that fits, with its legend; nothing if none does."""
    nodes = [list(members) for _, members in groupby(cpus, key=lambda cpu: cpu.numa_node)]
    for per_cell, lines in _drawings(nodes, marks, width):
        if len(lines) < height and all(line.cell_len <= width for line in lines):
            return [*lines, _legend(lines, marks, per_cell)]
    return []


def busy_percent(cpus: _Cpus) -> str:
    busy = _mean_busy(cpus)
    return "?" if busy is None else f"{busy:.0%}"


def _drawings(nodes: Sequence[_Cpus], marks: Marks, width: int) -> Iterator[tuple[int, list[Text]]]:
    if not nodes:
        return
    if sum(map(len, nodes)) <= _MOST_WIDE_CPUS:
        yield 1, _flow([_labelled(node, "node ", _numbered(node, marks)) for node in nodes], width)
    per_cell = 1
    while per_cell < 2 * max(map(len, nodes)):
        cells = [[node[first : first + per_cell] for first in range(0, len(node), per_cell)] for node in nodes]
        if len(nodes) >= _LEAST_JOINED:
            yield per_cell, _joined(cells, marks, width)
        else:
            for word, cluster in (("node ", _CLUSTER), ("N", 0)):
                room = width - _label_width(word) - 1
                strips = (_strips(each, marks, room, cluster) for each in cells)
                yield per_cell, _flow([_labelled(n, word, s) for n, s in zip(nodes, strips, strict=True)], width)
        per_cell *= 2


def _numbered(node: _Cpus, marks: Marks) -> _Block:
    """A roomy drawing of a node, in which each CPU has a broad bar and its number."""
    bars, owners, numbers = Text(), Text(), Text(style="dim")
    for cpu in node:
        (mark, style), bar = _owner([cpu], marks), _bar([cpu])
        bars.append(f"{bar * (_WIDE_CELL - 1)} ", style)
        owners.append(f"{mark:^{_WIDE_CELL - 1}} ", style)
        numbers.append(f"{cpu.cpu:^{_WIDE_CELL - 1}} ")
    return [line[:-1] for line in (bars, owners, numbers)]


def _strips(cells: Sequence[_Cpus], marks: Marks, room: int, cluster: int) -> _Block:
    """A node's rows of bars over rows of owners, wrapped evenly."""
    step = cluster or 1
    most = max(1, (room + 1) // (step + 1) if cluster else room)
    clusters = [cells[first : first + step] for first in range(0, len(cells), step)]
    across = _per_row(len(clusters), most)
    gap = " " if cluster else ""
    return [line for at in range(0, len(clusters), across) for line in _pair(clusters[at : at + across], marks, gap)]


def _joined(nodes: Sequence[Sequence[_Cpus]], marks: Marks, width: int) -> list[Text]:
    """A drawing with several nodes to a line, and a space between them."""
    label_width = len("nodes 1000-1023") if (nodes[-1][0][0].numa_node or 0) > 99 else len("nodes 10-63")
    most = max(1, (width - label_width) // (max(map(len, nodes)) + 1))
    across = _per_row(len(nodes), most)
    lines = []
    for at in range(0, len(nodes), across):
        group = nodes[at : at + across]
        cpus = [cpu for node in group for cell in node for cpu in cell]
        label = f"nodes {_node_name(cpus[0])}-{_node_name(cpus[-1])}" if group[1:] else f"node {_node_name(cpus[0])}"
        lines += _beside(label, cpus, label_width, _pair(group, marks, " "))
    return lines


def _pair(groups: Sequence[Sequence[_Cpus]], marks: Marks, gap: str) -> _Block:
    bars, owners = Text(), Text()
    for place, group in enumerate(groups):
        if place:
            bars.append(gap)
            owners.append(gap)
        for cell in group:
            mark, style = _owner(cell, marks)
            bars.append(_bar(cell), style)
            owners.append(mark, style)
    return [bars, owners]


def _labelled(node: _Cpus, word: str, lines: _Block) -> _Block:
    return _beside(word + _node_name(node[0]), node, _label_width(word), lines)


def _beside(label: str, cpus: _Cpus, width: int, lines: _Block) -> _Block:
    labels = [(label.rjust(width), "bold"), (busy_percent(cpus).rjust(width), "dim")]
    labels += [(" " * width, "")] * (len(lines) - len(labels))
    return [Text.assemble(label, " ", line) for label, line in zip(labels, lines, strict=True)]


def _label_width(word: str) -> int:
    return max(len(word) + 2, len("100%"))


def _flow(blocks: Sequence[_Block], width: int) -> list[Text]:
    """The blocks as lines, side by side where they fit."""
    each = max(line.cell_len for block in blocks for line in block) + _GUTTER
    across = _per_row(len(blocks), max(1, (width + _GUTTER) // each))
    lines = []
    for at in range(0, len(blocks), across):
        row = blocks[at : at + across]
        for depth in range(max(map(len, row))):
            parts = [block[depth].copy() if depth < len(block) else Text() for block in row]
            for part in parts[:-1]:
                part.align("left", each)
            lines.append(Text().join(parts))
    return lines


def _owner(cell: _Cpus, marks: Marks) -> tuple[str, str]:
    """The mark and style of a cell. Among several CPUs, a pod shows before the reserved, and that before the pool."""
    if pods := {cpu.pod for cpu in cell if cpu.pod}:
        return marks[pods.pop()] if len(pods) == 1 else (_OTHER_PODS, _POD_COLOURS[0])
    return (_RESERVED, "dim") if any(cpu.pool is Pool.RESERVED for cpu in cell) else (_SHARED, "")


def _bar(cell: _Cpus) -> str:
    busy = _mean_busy(cell)
    return "?" if busy is None else _BARS[round(busy * (len(_BARS) - 1))]


def _mean_busy(cpus: _Cpus) -> float | None:
    ratios = [cpu.busy_ratio for cpu in cpus if cpu.busy_ratio is not None]
    return sum(ratios) / len(ratios) if ratios else None


def _legend(lines: Sequence[Text], marks: Marks, per_cell: int) -> Text:
    drawn = set("".join(line.plain for line in lines))
    letters = [letter for letter, _ in marks.values() if letter != _OTHER_PODS]
    entries = [(_BARS[:6:2], "busy"), (_SHARED, "shared")]
    if _RESERVED in drawn:
        entries.append((_RESERVED, "reserved"))
    if letters:
        entries.append((f"{letters[0]}-{letters[-1]}", "pinned pods") if letters[1:] else (letters[0], "pinned pod"))
    if _OTHER_PODS in drawn:
        entries.append((_OTHER_PODS, "others"))
    if per_cell > 1:
        entries.append(("", f"{per_cell} CPUs/cell"))
    return Text("  ").join(
        Text.assemble(mark, (f" {meaning}" if mark else meaning, "dim")) for mark, meaning in entries
    )


def _node_name(cpu: CpuUse) -> str:
    return "?" if cpu.numa_node is None else str(cpu.numa_node)


def _per_row(count: int, most: int) -> int:
    """How many items go in a row, if the fewest rows that hold them all are filled evenly."""
    return math.ceil(count / math.ceil(count / most))
