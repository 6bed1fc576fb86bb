"""`numaward top`: the node's containers, worst first, under a map of its CPUs."""

from __future__ import annotations

import time
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from numaward.cli.options import RootOption, ThresholdsOption, View, ViewOption, seconds
from numaward.cli.output import SVG_COLUMNS, show, show_json, show_svg, watch
from numaward.model.idset import EMPTY, IdSet
from numaward.model.thresholds import Thresholds

if TYPE_CHECKING:
    from numaward.host.root import Root

_FIRST_RATES_SECONDS = 1


def top(
    root: RootOption = Path("/"),
    interval: Annotated[str, typer.Option(metavar="<duration>", help="The time between samples.")] = "2s",
    threshold: ThresholdsOption = None,
    output: ViewOption = View.TEXT,
) -> None:
    """Watch the containers, worst first, under a map of the CPUs. Press q to leave.

    It prints once for a snapshot, for json and svg, and when the output is not a terminal.
    """
    from rich.console import Console

    from numaward.cli.render.top.drawing import draw
    from numaward.cli.render.top.screen import can_be_live
    from numaward.diagnosis.overview import overview
    from numaward.host.archive import open_root
    from numaward.report.top import overview_json
    from numaward.sampling.windows import window_of

    length, thresholds = seconds(interval, "--interval", within=("100ms", "1h")), Thresholds.parse(threshold or ())
    node = open_root(root)
    reserved = _reserved_cpus(node)
    if node.live and output is View.TEXT and can_be_live():
        _show_live(node, length, thresholds, reserved)
        return
    seen = overview(window_of(node, length, watch), thresholds, reserved)
    if output is View.JSON:
        show_json(overview_json(seen))
    elif output is View.SVG:
        show_svg("numaward top", draw(seen, SVG_COLUMNS))
    else:
        show(draw(seen, Console().width))


def _show_live(root: Root, interval: float, thresholds: Thresholds, reserved: IdSet) -> None:
    from numaward.cli.render.top.drawing import draw
    from numaward.cli.render.top.screen import live_screen
    from numaward.diagnosis.overview import overview
    from numaward.sampling.windows import sliding_windows

    with live_screen() as screen:
        began = time.monotonic()
        for window in sliding_windows(root):
            screen.show(partial(draw, overview(window, thresholds, reserved)))
            spent = time.monotonic() - began
            # Where a round is slow, it takes half of a CPU at most.
            screen.wait(max(spent, interval - spent) if window.before else min(interval, _FIRST_RATES_SECONDS))
            began = time.monotonic()


def _reserved_cpus(root: Root) -> IdSet:
    """Only what a kubelet really reserves, never what is assumed for lack of its settings."""
    from numaward.placement.state import NodeState
    from numaward.sampling.node import read_node

    node = read_node(root)
    told = node.kubelet.settings or node.kubelet.resources
    return node.found.setup.reserved_cpus if told and isinstance(node.found, NodeState) else EMPTY
