"""Progress bars. They go to standard error, if that is a terminal, and leave nothing behind."""

from __future__ import annotations

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rich.progress import Progress

_REDRAW_SECONDS = 0.1
_FEWEST_PODS = 100  # fewer take no time to speak of


def watch(seconds: float, done: Callable[[], bool] = lambda: False, /) -> None:
    """Sleep that long, or until `done`."""
    with _bar("Watching the node", "{task.remaining:.0f} s") as bar:
        task, began = bar.add_task("", total=seconds), time.monotonic()
        while (left := began + seconds - time.monotonic()) > 0 and not done():
            bar.update(task, completed=seconds - left)
            time.sleep(min(left, _REDRAW_SECONDS))


@contextmanager
def placing() -> Iterator[Callable[[int, int], None]]:
    """Gives a function to call with the number of pods placed, and of all."""
    if not sys.stderr.isatty():
        yield lambda done, total: None
        return
    bar = _bar("Placing pods", "{task.completed}/{task.total}")
    task = bar.add_task("")

    def advance(done: int, total: int) -> None:
        bar.update(task, completed=done, total=total)
        if done == 1 and total >= _FEWEST_PODS:
            bar.start()

    try:
        yield advance
    finally:
        if bar.live.is_started:
            bar.stop()


def _bar(description: str, figure: str) -> Progress:
    from rich.console import Console
    from rich.progress import BarColumn, Progress

    console = Console(stderr=True)
    return Progress(description, BarColumn(), figure, console=console, transient=True, disable=not sys.stderr.isatty())
