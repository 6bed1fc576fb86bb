"""Sees from outside, through inotify, when files are read."""

from __future__ import annotations

import ctypes
import os
import select
import struct
import subprocess
import sys
import threading
import time
from collections.abc import Iterable
from itertools import pairwise
from pathlib import Path

_IN_ACCESS = 1
_HELD_BY_ONE = 3000
_EVENT = struct.Struct("iIII")  # its first field is the watch; one on a file brings no name
_libc = ctypes.CDLL(None, use_errno=True)


class Witness:
    def __init__(self, files: Iterable[Path]) -> None:
        files = list(files)
        self._holders = [_hold(files[start : start + _HELD_BY_ONE]) for start in range(0, len(files), _HELD_BY_ONE)]
        self._events = _libc.inotify_init1(os.O_CLOEXEC)
        self._files = {_libc.inotify_add_watch(self._events, bytes(file), _IN_ACCESS): file for file in files}
        if -1 in self._files:
            sys.exit(f"inotify: {os.strerror(ctypes.get_errno())}; raise fs.inotify.max_user_watches")
        self._reads: dict[int, list[float]] = {watch: [] for watch in self._files}
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._listen, daemon=True)
        self._began = self._ended = time.monotonic()

    def __enter__(self) -> Witness:
        self._thread.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self._stopping.set()
        self._thread.join()
        self._ended = time.monotonic()
        os.close(self._events)
        for holder in self._holders:
            holder.communicate()

    def files_read(self) -> list[Path]:
        return [self._files[watch] for watch, times in self._reads.items() if times]

    def longest_unread(self) -> float:
        """In seconds, of any file. A lost event could only lengthen it."""
        spans = (pairwise((self._began, *times, self._ended)) for times in self._reads.values())
        return max(later - earlier for span in spans for earlier, later in span)

    def _listen(self) -> None:
        while True:
            stopping = self._stopping.wait(0.05)  # in batches, so that a reader never has to wake this thread
            while select.select([self._events], [], [], 0)[0]:
                now = time.monotonic()
                for watch, *_ in _EVENT.iter_unpack(os.read(self._events, 1 << 20)):
                    self._reads.get(watch, []).append(now)
            if stopping:
                return


def _hold(files: list[Path]) -> subprocess.Popen[bytes]:
    """A watch goes deaf if the kernel drops the file's name from its cache, which it cannot while the file is open."""
    descriptors = [os.open(file, os.O_PATH) for file in files]
    try:
        return subprocess.Popen(["cat"], stdin=subprocess.PIPE, pass_fds=descriptors)
    finally:
        for descriptor in descriptors:
            os.close(descriptor)
