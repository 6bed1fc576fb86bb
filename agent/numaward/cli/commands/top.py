"""`numaward top`: the node's containers, worst first, under a map of its CPUs."""

from __future__ import annotations

import time
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from numaward.cli.options import DrawnFormat, DrawnOutputOption, RootOption, StateDirOption, ThresholdsOption, seconds
from numaward.cli.output import SVG_COLUMNS, show, show_json, show_svg, watch
from numaward.model.idset import EMPTY, IdSet
from numaward.model.thresholds import Thresholds

if TYPE_CHECKING:
    from numaward.nodes.local import RootNode

_FIRST_RATES_SECONDS = 1


def top(
    root: RootOption = Path("/"),
    interval: Annotated[str, typer.Option(metavar="<duration>", help="The time between samples.")] = "2s",
    state_dir: StateDirOption = None,
    threshold: ThresholdsOption = None,
    output: DrawnOutputOption = DrawnFormat.TEXT,
) -> None:
    """Watch the containers, worst first, under a map of the CPUs. Press q to leave.

    It prints once for a snapshot, for json and svg, and when the output is not a terminal.
    """
    from rich.console import Console

    from numaward.cli.render.top.drawing import draw
    from numaward.cli.render.top.screen import can_be_live
    from numaward.diagnosis.overview import overview
    from numaward.nodes.local import LocalOptions, open_node
    from numaward.report.top import overview_json

    length, thresholds = seconds(interval, "--interval", within=("100ms", "1h")), Thresholds.parse(threshold or ())
    node = open_node(root, LocalOptions(state_dir=state_dir))
    reserved = _reserved_cpus(node)
    if node.root.live and output is DrawnFormat.TEXT and can_be_live():
        _show_live(node, length, thresholds, reserved)
        return
    seen = overview(node.window(length, watch), thresholds, reserved)
    if output is DrawnFormat.JSON:
        show_json(overview_json(seen))
    elif output is DrawnFormat.SVG:
        show_svg("numaward top", draw(seen, SVG_COLUMNS))
    else:
        show(draw(seen, Console().width))


def _show_live(node: RootNode, interval: float, thresholds: Thresholds, reserved: IdSet) -> None:
    from numaward.cli.render.top.drawing import draw
    from numaward.cli.render.top.screen import live_screen
    from numaward.diagnosis.overview import overview

    with live_screen() as screen, closing(node.sliding_windows()) as windows:
        began = time.monotonic()
        for window in windows:
            screen.show(partial(draw, overview(window, thresholds, reserved)))
            spent = time.monotonic() - began
            # Where a round is slow, it takes half of a CPU at most.
            screen.wait(max(spent, interval - spent) if window.before else min(interval, _FIRST_RATES_SECONDS))
            began = time.monotonic()


def _reserved_cpus(node: RootNode) -> IdSet:
    """The CPUs that a kubelet really reserves, never those that are assumed for lack of its settings."""
    from numaward.placement.state import NodeState

    reading = node.read()
    found, told = (
        reading.state.kubelet and reading.state.kubelet.node,
        reading.kubelet.settings or reading.kubelet.resources,
    )
    return found.setup.reserved_cpus if told and isinstance(found, NodeState) else EMPTY
