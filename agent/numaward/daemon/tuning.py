"""The settings of the whole process that suit an agent: quick to answer, and small."""

from __future__ import annotations

import ctypes
import gc
import sys

from numaward.host.cgroup_live import make_room

_SWITCH_SECONDS = 0.001  # a call waits this long for the interpreter, each time that a scrape has it
_COLLECT_EVERY = 10_000  # new objects; a scrape makes thousands and frees them itself, but cycles wait this long
_M_MMAP_THRESHOLD, _M_ARENA_MAX = -3, -8
_LARGE_BYTES = 1 << 18


def tune_process() -> None:
    """Call it after the imports, and before any thread starts."""
    sys.setswitchinterval(_SWITCH_SECONDS)
    gc.set_threshold(_COLLECT_EVERY)
    gc.freeze()  # what the imports made lives for ever, and need never be searched for cycles
    make_room()
    # glibc would give each thread a heap of its own, and keep a page of metrics' worth of memory in each.
    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
        mallopt(_M_ARENA_MAX, 1)
        mallopt(_M_MMAP_THRESHOLD, _LARGE_BYTES)
