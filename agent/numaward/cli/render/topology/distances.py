"""Draws the distances between NUMA nodes: as numbers while they fit in 80 columns, then as shades."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

from rich.text import Text

from numaward.model.machine import Machine

_MOST_AS_NUMBERS, _MOST_AS_SHADES = 16, 72
_SHADES = "█▓▒░·"  # nearest first
_COLOURS = ("green", "cyan", "yellow", "magenta", "red")
_RULER_STEP = 8

_Rows = Mapping[int, Mapping[int, int]]


def draw_distances(machine: Machine) -> Iterator[Text]:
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


def _numbers(rows: _Rows, ids: list[int], bands: Mapping[int, int]) -> Iterator[Text]:
    yield Text(" " * 6 + "".join(f"{node:>4}" for node in ids), "bold")
    for node, row in rows.items():
        cells = ((f"{row[other]:>4}", _COLOURS[bands[row[other]]]) for other in ids)
        yield Text.assemble((f"{node:>6}", "bold"), *cells)


def _shades(rows: _Rows, ids: list[int], bands: Mapping[int, int]) -> Iterator[Text]:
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
