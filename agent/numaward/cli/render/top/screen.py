"""Borrows the whole terminal for a live view, and gives it back as it was, however the view ends."""

from __future__ import annotations

import contextlib
import os
import select
import signal
import sys
import termios
import time
import tty
from collections.abc import Callable, Iterator
from types import FrameType

from rich.console import Console, RenderableType
from rich.control import Control
from rich.screen import Screen

from numaward.cli.output import Inert

Drawing = Callable[[int, int], RenderableType]  # for a width and a height

_QUIT_KEYS = set(b"qQ")
_ENDING = (signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT)
_REDRAWING = (signal.SIGWINCH, signal.SIGTSTP)


def can_be_live() -> bool:
    """Whether the view can redraw itself. A dumb terminal cannot, and a background job would be stopped for trying."""
    if not (sys.stdout.isatty() and Console().is_interactive):
        return False
    try:
        return os.tcgetpgrp(sys.stdout.fileno()) == os.getpgrp()
    except OSError:  # not our controlling terminal, so there is no job control to mind
        return True


@contextlib.contextmanager
def live_screen() -> Iterator[LiveScreen]:
    """The terminal's alternate screen, for the length of a block. Pressing q or Ctrl-C ends the block quietly."""
    with contextlib.suppress(KeyboardInterrupt), contextlib.ExitStack() as undo:
        signals, wakeup = os.pipe()
        undo.callback(os.close, signals)
        undo.callback(os.close, wakeup)
        os.set_blocking(wakeup, False)
        undo.callback(signal.set_wakeup_fd, signal.set_wakeup_fd(wakeup))
        for number in (*_ENDING, *_REDRAWING):
            undo.callback(signal.signal, number, signal.signal(number, _on_signal))
        screen = LiveScreen(signals)
        undo.callback(screen.give_back)
        screen.take()
        yield screen


def _on_signal(number: int, frame: FrameType | None) -> None:
    """Ends the view on a terminating signal. The others reach `LiveScreen.wait` through the wake-up pipe."""
    if number in _ENDING:
        raise SystemExit(128 + number)


class LiveScreen:
    def __init__(self, signals: int) -> None:
        self._console = Console(markup=False, emoji=False, highlight=False)
        self._signals = signals
        self._keys = sys.stdin.fileno() if sys.stdin and sys.stdin.isatty() else None
        self._modes = None if self._keys is None else termios.tcgetattr(self._keys)
        self._drawing: Drawing = lambda width, height: ""

    def take(self) -> None:
        if self._keys is not None:
            tty.setcbreak(self._keys, termios.TCSADRAIN)
        self._console.set_alt_screen(True)
        self._console.show_cursor(False)

    def give_back(self) -> None:
        with contextlib.suppress(OSError, termios.error):  # the terminal may have gone
            if self._keys is not None and self._modes is not None:
                termios.tcsetattr(self._keys, termios.TCSAFLUSH, self._modes)
            self._console.show_cursor(True)
            self._console.set_alt_screen(False)

    def show(self, drawing: Drawing) -> None:
        self._drawing = drawing
        # COLUMNS and LINES, which rich would believe, do not follow a resize.
        width, height = os.get_terminal_size(sys.stdout.fileno())
        self._console.size = width, height = width or 80, height or 24
        self._console.print(Control.home(), Screen(Inert(drawing(width, height))), end="")

    def wait(self, seconds: float) -> None:
        """Sleeps, but answers keys and a change of size. Raises KeyboardInterrupt for q."""
        end = time.monotonic() + seconds
        sources = [self._signals] if self._keys is None else [self._signals, self._keys]
        while ready := select.select(sources, [], [], max(0, end - time.monotonic()))[0]:
            received = os.read(ready[0], 1024)
            if ready[0] == self._signals:
                if signal.SIGTSTP in received:
                    self._suspend()
                self.show(self._drawing)
            elif not received or _QUIT_KEYS & set(received):
                raise KeyboardInterrupt

    def _suspend(self) -> None:
        self.give_back()
        os.kill(os.getpid(), signal.SIGSTOP)
        self.take()
