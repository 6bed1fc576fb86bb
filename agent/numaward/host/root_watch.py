"""A live root that remembers what was worked out from its listings, until inotify tells that one of them changed."""

from __future__ import annotations

import ctypes
import os
import threading
import time
import weakref
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

from numaward.host.root import DirectoryRoot, Root

TRUSTED_SECONDS = 300.0  # a new mount sends no event

_EVENTS = (
    0x4 | 0x40 | 0x80 | 0x100 | 0x200 | 0x400 | 0x800
)  # the folder or an entry is made, moved, removed or chmod-ed
_libc = ctypes.CDLL(None)
_Value = TypeVar("_Value")
_watched = weakref.WeakKeyDictionary[Root, Root]()


def watched(root: Root) -> Root:
    """The same one for all who ask, so that a node's thousands of names are watched and kept only once."""
    if root.live and root.path and type(root) is DirectoryRoot:
        return _watched.setdefault(root, _WatchedRoot(root.path))
    return root


class _WatchedRoot(DirectoryRoot):
    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self.live = True
        self._lock = threading.Lock()
        # By the function, or the method's object, so that what a passing caller asked goes with it.
        self._known = weakref.WeakKeyDictionary[object, dict[str, tuple[_Listings, Any] | None]]()

    def remembered(self, derive: Callable[[Root], _Value]) -> _Value:
        with self._lock:
            return self._remembered(derive)

    def _remembered(self, derive: Callable[[Root], _Value]) -> _Value:
        asked, name = self._known.setdefault(getattr(derive, "__self__", derive), {}), derive.__name__
        if name not in asked:  # watching pays only for a caller that comes back
            asked[name] = None
            return derive(self)
        known = asked[name]
        if known is None or not known[0].still_hold():
            # A new descriptor each time, since the kernel may never drop the watch on a removed cgroup.
            listings = _Listings(Path(self.name))
            known = asked[name] = listings, derive(listings)
        value: _Value = known[1]
        return value


class _Listings(DirectoryRoot):
    """Watches each folder before it lists it, so that no change falls between the two."""

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self._events: int = _libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC)
        self._trusted_until = 0.0
        if self._events >= 0:
            weakref.finalize(self, os.close, self._events)
            self._trusted_until = time.monotonic() + TRUSTED_SECONDS

    def names(self, path: str) -> list[str]:
        self._watch(path)
        return super().names(path)

    def folders(self, path: str) -> list[str]:
        self._watch(path)
        return super().folders(path)

    def still_hold(self) -> bool:
        """Never, if a folder could not be watched: it is missing or closed to us, or inotify's limits are used up."""
        try:
            if time.monotonic() < self._trusted_until:
                os.read(self._events, 1024)
        except BlockingIOError:
            return True
        self._trusted_until = 0
        return False

    def _watch(self, path: str) -> None:
        if self._trusted_until and _libc.inotify_add_watch(self._events, os.fsencode(self._prefix + path), _EVENTS) < 0:
            self._trusted_until = 0
