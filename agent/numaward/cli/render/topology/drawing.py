"""Draws a machine in 80 columns: a box for each socket with its NUMA nodes and cores, and the nodes' distances."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from rich.console import Group, RenderableType
from rich.panel import Panel
from rich.table import Table
from rich.text import Text

from numaward.cli.render.topology import words
from numaward.model.idset import IdSet
from numaward.model.machine import Device, DeviceKind, Machine, NumaNode
from numaward.model.wording import counted, plural

_WIDTH = 80
_LABEL_WIDTH = 8
_CONTENT_WIDTH = _WIDTH - _LABEL_WIDTH - 6  # less the border, its padding and the gap after the label
_CORES_PER_CLUSTER, _CLUSTERS_PER_LINE = 8, 4
_MOST_BOXES = 8  # beyond that, a line for each node reads better

_CORE, _ISOLATED_CORE = ("■", "cyan"), ("□", "yellow")
_DEVICE_COLOURS = {DeviceKind.GPU: "green", DeviceKind.NIC: "magenta"}

_Row = tuple[RenderableType, RenderableType]  # a label, and what it labels

_MOST_AS_NUMBERS, _MOST_AS_SHADES = 16, 72
_SHADES = "█▓▒░·"  # nearest first
_COLOURS = ("green", "cyan", "yellow", "magenta", "red")
_RULER_STEP = 8

_DistanceRows = Mapping[int, Mapping[int, int]]


def draw(machine: Machine) -> RenderableType:
    return Group(*_heading(machine), *_boxes(machine), _legend(machine), *_distances(machine))


def _heading(machine: Machine) -> Iterator[Text]:
    if machine.cpu_model:
        yield Text(machine.cpu_model, "bold")
    gpus = sum(device.kind is DeviceKind.GPU for device in machine.devices)
    yield _dotted(
        counted(len(machine.sockets), "socket"),
        counted(len(machine.numa_nodes), "NUMA node"),
        counted(len(machine.cores), "core"),
        counted(len(machine.online_cpus), "CPU"),
        words.memory(machine.memory_bytes),
        counted(gpus, "GPU") if gpus else "",
    )


def _boxes(machine: Machine) -> Iterator[Panel]:
    by_sockets = defaultdict(list)
    for node in machine.numa_nodes.values():
        if node.cpus:
            by_sockets[_sockets_of(node.cpus, machine)].append(node)
    if len(by_sockets) > _MOST_BOXES:
        nodes = [node for node in machine.numa_nodes.values() if node.cpus]
        yield _box("NUMA nodes", [row for node in nodes for row in _brief_rows(node, machine)])
    else:
        for sockets in sorted(by_sockets, key=lambda sockets: sockets.lowest):
            rows = [row for node in by_sockets[sockets] for row in (("", ""), *_node_rows(node, machine))]
            yield _box(_socket_title(sockets).capitalize(), rows[1:])

    if cpuless := [node for node in machine.numa_nodes.values() if not node.cpus]:
        yield _box("Nodes without CPUs", [row for node in cpuless for row in _node_rows(node, machine)])
    homeless_cpus = machine.online_cpus - IdSet.union(node.cpus for node in machine.numa_nodes.values())
    homeless_devices = [device for device in machine.devices if device.numa_node not in machine.numa_nodes]
    if homeless_cpus or homeless_devices:
        yield _box("NUMA node unknown", [*_core_rows(homeless_cpus, machine), *_device_rows(homeless_devices)])


def _sockets_of(cpus: IdSet, machine: Machine) -> IdSet:
    """The sockets of these CPUs, numbered in order, since package ids can be sparse, huge or -1."""
    return IdSet(number for number, socket in enumerate(machine.sockets) if socket & cpus)


def _socket_title(sockets: IdSet) -> str:
    return f"{plural(len(sockets), 'socket')} {sockets}"


def _node_rows(node: NumaNode, machine: Machine) -> Iterator[_Row]:
    cores = sum(bool(core & node.cpus) for core in machine.cores)
    counts = (counted(cores, "core"), counted(len(node.cpus), "CPU")) if node.cpus else (words.node_kind(node),)
    yield _node_label(node), _dotted(*counts, words.memory(node.memory_bytes))
    yield from _core_rows(node.cpus, machine)
    yield from _attachment_rows(node, machine)


def _brief_rows(node: NumaNode, machine: Machine) -> Iterator[_Row]:
    line = Table.grid(padding=(0, 2))
    for width in (17, 18, 15):
        line.add_column(width=width, overflow="fold")
    line.add_column(width=10, justify="right")
    sockets = Text(_socket_title(_sockets_of(node.cpus, machine)), "dim")
    cpus = _cpu_list(node.cpus) if node.cpus else words.node_kind(node)
    line.add_row(_squares(node.cpus, machine), cpus, sockets, words.memory(node.memory_bytes))
    yield _node_label(node), line
    yield from _attachment_rows(node, machine)


def _node_label(node: NumaNode) -> Text:
    return Text(f"Node {node.id}", "bold")


def _attachment_rows(node: NumaNode, machine: Machine) -> Iterator[_Row]:
    if pages := words.huge_pages(node.huge_pages):
        yield Text("  Memory", "dim"), Text(f"huge pages: {pages}")
    yield from _device_rows([device for device in machine.devices if device.numa_node == node.id])


def _core_rows(cpus: IdSet, machine: Machine) -> Iterator[_Row]:
    """A block of squares for each L3 cache, side by side where they fit."""
    caches = [cache for cache in machine.l3_caches if cache & cpus]
    if caches:
        blocks = _blocks([cache & cpus for cache in caches], machine)
        yield Text("  L3", "dim"), blocks
        if shared := IdSet.union(caches) - cpus:
            others = machine.nodes_of(shared)
            if others:
                yield "", Text(f"shared with {plural(len(others), 'node')} {others}", "dim")
    if uncached := cpus - IdSet.union(caches):
        yield Text("  Cores", "dim"), _blocks([uncached], machine)


def _blocks(groups: Sequence[IdSet], machine: Machine) -> Table:
    blocks = [(_squares(cpus, machine), _cpu_list(cpus)) for cpus in groups]
    squares_width = max(len(line) for squares, _ in blocks for line in squares.plain.splitlines())
    list_width = max(len(cpus) for _, cpus in blocks)
    across = max(1, min(len(blocks), (_CONTENT_WIDTH + 2) // (squares_width + list_width + 4)))
    across = 1 << across.bit_length() - 1  # caches come in powers of two, so the last row is usually full
    table = Table.grid(padding=(0, 2))
    for _ in range(across):
        table.add_column(overflow="fold")
        table.add_column(overflow="fold")
    for first in range(0, len(blocks), across):
        table.add_row(*(cell for block in blocks[first : first + across] for cell in block))
    return table


def _squares(cpus: IdSet, machine: Machine) -> Text:
    squares = Text()
    for count, core in enumerate(core for core in machine.cores if core & cpus):
        if count and count % _CORES_PER_CLUSTER == 0:
            squares.append(" " if count % (_CORES_PER_CLUSTER * _CLUSTERS_PER_LINE) else "\n")
        squares.append(*(_ISOLATED_CORE if core & machine.isolated_cpus else _CORE))
    return squares


def _cpu_list(cpus: IdSet) -> Text:
    """A CPU list, with spaces in a long one so that it wraps between numbers."""
    text = words.cpu_list(cpus)
    return Text(text.replace(",", ", ") if text.count(",") > 3 else text)


def _device_rows(devices: Sequence[Device]) -> Iterator[_Row]:
    bare_nics = []
    for device, name, details in words.device_lines(devices):
        colour = _DEVICE_COLOURS[device.kind]
        if device.kind is DeviceKind.NIC and not name:
            bare_nics.append(device.address)
            continue
        yield Text(f"  {device.kind.upper()}", colour), Text.assemble((device.address, colour), "  ", name)
        for detail in details:
            yield "", Text(f"  {detail}", "dim")
    if bare_nics:
        colour = _DEVICE_COLOURS[DeviceKind.NIC]
        yield Text("  NIC", colour), Text("  ".join(bare_nics), colour)


def _legend(machine: Machine) -> Table:
    rows: list[_Row] = [(Text(*_CORE), Text("a core; the numbers beside the cores are their CPUs", "dim"))]
    if machine.isolated_cpus:
        rows.append((Text(*_ISOLATED_CORE), Text("a core with isolated CPUs", "dim")))
    if siblings := words.siblings(machine.cores):
        rows.append((Text("Siblings", "dim"), Text(siblings)))
    for label, cpus in (("Isolated", machine.isolated_cpus), ("Offline", machine.offline_cpus)):
        if cpus:
            rows.append((Text(label, "yellow"), _cpu_list(cpus)))
    table = _labelled(rows)
    table.pad_edge = True
    return table


def _box(title: str, rows: Sequence[_Row]) -> Panel:
    heading = Text(title, "bold not dim")
    return Panel(_labelled(rows), title=heading, title_align="left", border_style="dim", width=_WIDTH)


def _labelled(rows: Sequence[_Row]) -> Table:
    table = Table.grid(padding=(0, 2))
    table.add_column(min_width=_LABEL_WIDTH, no_wrap=True)
    table.add_column(overflow="fold")
    for row in rows:
        table.add_row(*row)
    return table


def _dotted(*phrases: str) -> Text:
    return Text.assemble((" · ", "dim")).join(Text(phrase) for phrase in phrases if phrase)


def _distances(machine: Machine) -> Iterator[Text]:
    """The distances between NUMA nodes: as numbers while they fit in 80 columns, then as shades."""
    rows = {node.id: node.distances for node in machine.numa_nodes.values() if node.distances}
    if len(rows) < 2:
        return
    ids = list(machine.numa_nodes)
    values = sorted({distance for row in rows.values() for distance in row.values()})
    bands = _bands(values)
    yield Text()
    yield Text.assemble(("Distances", "bold"), ("  from the row's node to the column's; 10 is local", "dim"))
    if len(ids) <= _MOST_AS_NUMBERS:
        yield from _numbers(rows, ids, bands)
    elif len(ids) <= _MOST_AS_SHADES:
        yield from _shades(rows, ids, bands)
    else:
        yield Text(f"  {values[0]} to {values[-1]}; -o json lists them all")


def _bands(values: list[int]) -> dict[int, int]:
    """A shade for each distance. The local one has its own, and the others spread over the rest."""
    local, *remote = values
    steps = max(len(remote), 1)
    return {local: 0} | {value: 1 + rank * (len(_SHADES) - 1) // steps for rank, value in enumerate(remote)}


def _numbers(rows: _DistanceRows, ids: list[int], bands: Mapping[int, int]) -> Iterator[Text]:
    yield Text(" " * 6 + "".join(f"{node:>4}" for node in ids), "bold")
    for node, row in rows.items():
        cells = ((f"{row[other]:>4}", _COLOURS[bands[row[other]]]) for other in ids)
        yield Text.assemble((f"{node:>6}", "bold"), *cells)


def _shades(rows: _DistanceRows, ids: list[int], bands: Mapping[int, int]) -> Iterator[Text]:
    yield Text(" " * 7 + "".join(f"{node:<{_RULER_STEP}}" for node in ids[::_RULER_STEP]).rstrip(), "bold")
    for node, row in rows.items():
        cells = ((_SHADES[bands[row[other]]], _COLOURS[bands[row[other]]]) for other in ids)
        yield Text.assemble((f"{node:>6} ", "bold"), *cells)
    legend = Text(" " * 7)
    for band in sorted(set(bands.values())):
        values = [value for value in bands if bands[value] == band]
        span = str(values[0]) if len(values) == 1 else f"{values[0]}-{values[-1]}"
        legend.append(_SHADES[band], _COLOURS[band]).append(f" {span}   ")
    legend.rstrip()
    yield legend
