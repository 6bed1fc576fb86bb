"""Lets a call that holds up a container's start have the interpreter, while scrapes and rounds stand aside.

Each time that such a call touches a socket or the ledger it gives the interpreter up, and would have to win it back.
"""

import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import TypeVar

MOST_SECONDS = 0.05  # a call that waits for a stuck disk must not hold up the rest

_Item = TypeVar("_Item")
_call: tuple[threading.Event, float] | None = None  # its end, and when its time is up


@contextmanager
def right_of_way() -> Iterator[None]:
    """Make `giving_way` wait while the block runs, up to `MOST_SECONDS`. It is for one thread at a time."""
    global _call
    ended = threading.Event()
    _call = ended, time.monotonic() + MOST_SECONDS
    try:
        yield
    finally:
        _call = None
        ended.set()


def giving_way(items: Iterable[_Item]) -> Iterator[_Item]:
    """The items, with a pause before each while another thread has the right of way."""
    for item in items:
        if call := _call:
            ended, until = call
            ended.wait(until - time.monotonic())
        yield item
