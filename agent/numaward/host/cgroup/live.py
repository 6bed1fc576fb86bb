"""Reads the same cgroups again and again, for a fraction of what the first reading costs.

`CgroupReader` still decides which files make a sample. Those files then stay open, and only one whose text has moved
is parsed again. When any of them but a counter moves, the cgroup is read afresh.
"""

from __future__ import annotations

import functools
import os
import resource
import time
from array import array
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from numaward.host.cgroup.reader import CgroupReader, Counters, Parser
from numaward.host.root import DirectoryRoot
from numaward.model.cgroups import CgroupMounts
from numaward.model.samples import CgroupSample

MOST_KEPT = 4600  # descriptors, enough for 250 pods; each holds about 5 kB of kernel memory
_USUAL_CGROUPS = 750
_KEPT_PER_CGROUP = 3  # each further cgroup takes the memory of this many, so that the two together stay level
SELDOM_SECONDS = 60.0

# These hardly ever change unless the quota or the CPUs do.
_SELDOM_FILES = ("cfs_period_us", "cfs_burst_us", "max.burst", "effective_mems", "mems.effective")
_SPARE_DESCRIPTORS = 1024  # for the rest of the process
_MOST_BYTES = 1 << 16

_Name = tuple[str, ...]  # what comes before and after the cgroup's path


def make_room() -> None:
    """Raise the process's soft limit on descriptors, as far as is needed and allowed."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(OSError, ValueError):  # then fewer are kept
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, MOST_KEPT + _SPARE_DESCRIPTORS)), hard))


class LiveCgroups(CgroupReader):
    """For the kernel's own files, which nobody can replace behind a descriptor, and for one thread at a time."""

    def __init__(self, path: Path, mounts: CgroupMounts, page_size: int) -> None:
        super().__init__(DirectoryRoot(path), mounts, page_size)
        self._notes = _NotingRoot(path)
        self._afresh = CgroupReader(self._notes, mounts, page_size)
        self._most = min(MOST_KEPT, resource.getrlimit(resource.RLIMIT_NOFILE)[0] - _SPARE_DESCRIPTORS)
        self._kept = 0
        self._taps: dict[str, _Tap] = {}
        self._unread: set[str] = set()

    def read(self, path: str) -> CgroupSample:
        return self._renewed(path) or self._tap(path, self._afresh.read)

    def read_container(self, path: str) -> CgroupSample:
        return self._renewed(path) or self._tap(path, self._afresh.read_container)

    def end_round(self) -> None:
        """Let go of the cgroups that were not read since the last call."""
        for path in self._unread:
            self._kept -= self._taps.pop(path).close()
        self._unread = set(self._taps)
        room = self._room
        for tap in reversed(self._taps.values()):
            change = -tap.close() if room < 0 else tap.keep_open(room)
            self._kept, room = self._kept + change, room - change

    @property
    def _room(self) -> int:
        crowding = _KEPT_PER_CGROUP * max(0, len(self._taps) - _USUAL_CGROUPS)
        return max(0, min(self._most, MOST_KEPT - crowding)) - self._kept

    def _renewed(self, path: str) -> CgroupSample | None:
        self._unread.discard(path)
        tap = self._taps.get(path)
        return tap.renewed() if tap else None

    def _tap(self, path: str, read: Callable[[str], CgroupSample]) -> CgroupSample:
        if path in self._taps:
            self._kept -= self._taps.pop(path).close()
        self._notes.texts = {}
        sample = read(path)
        tap = self._taps[path] = _Tap(self._notes, sample, self.counters(path, sample.quota_path))
        self._kept += tap.keep_open(self._room)
        return sample


class _NotingRoot(DirectoryRoot):
    """Notes what a reader found, and None for what it did not."""

    texts: dict[str, str | None]

    def place(self, path: str) -> str:
        return self._prefix + path

    def read(self, path: str) -> str | None:
        text = self.texts[self.place(path)] = super().read(path)
        return text

    def exists(self, path: str) -> bool:
        if not (found := super().exists(path)):
            self.texts[self.place(path)] = None
        return found


class _Layout(NamedTuple):
    """Which files make a sample. With the cgroup's path cut out of their names, thousands of cgroups share one."""

    files: tuple[_Name, ...]
    parsers: tuple[Parser | None, ...]  # of the files that are counters
    seldom: tuple[_Name, ...]
    absent: tuple[_Name, ...]


@functools.lru_cache(maxsize=64)
def _shared(layout: _Layout) -> _Layout:
    return layout


class _Tap:
    """One cgroup's files, the hashes of their last texts, and the sample that these made."""

    __slots__ = ("_descriptors", "_hashes", "_layout", "_sample", "_seldom_due", "_seldom_hash")

    def __init__(self, notes: _NotingRoot, sample: CgroupSample, counters: Counters) -> None:
        self._descriptors: list[int] = []
        self._sample = sample
        found = {file: text.encode() for file, text in notes.texts.items() if text is not None}
        seldom = {file: found.pop(file) for file in list(found) if file.endswith(_SELDOM_FILES)}
        absent = [file for file, text in notes.texts.items() if text is None]
        parsers = {notes.place(file): parse for file, parse in counters.items()}

        def names(files: Iterable[str]) -> tuple[_Name, ...]:
            return tuple(tuple(file.rsplit(sample.path, 1)) if sample.path else (file,) for file in files)

        self._layout = _shared(_Layout(names(found), tuple(map(parsers.get, found)), names(seldom), names(absent)))
        self._hashes = array("q", map(hash, found.values()))
        self._seldom_hash = hash(tuple(seldom.values()))
        self._seldom_due = 0.0  # at once, since a new cgroup may be only half made

    def __del__(self) -> None:
        self.close()

    def keep_open(self, room: int) -> int:
        """How many more descriptors that took: one for each file, or none."""
        if self._descriptors or len(self._layout.files) > room:
            return 0
        try:
            for file in self._paths(self._layout.files):
                self._descriptors.append(os.open(file, os.O_RDONLY))
        except OSError:
            self.close()
        return len(self._descriptors)

    def close(self) -> int:
        """How many descriptors that freed."""
        descriptors, self._descriptors = self._descriptors, []
        for descriptor in descriptors:
            os.close(descriptor)
        return len(descriptors)

    def renewed(self) -> CgroupSample | None:
        """None if more than its counters has changed."""
        try:
            if time.monotonic() >= self._seldom_due and not self._seldom_holds():
                return None
            texts = [os.pread(each, _MOST_BYTES, 0) for each in self._descriptors]
            texts = texts or list(map(_read, self._paths(self._layout.files)))
        except OSError:  # it is gone, and another may have its name
            return None
        hashes = array("q", map(hash, texts))
        if hashes != self._hashes:
            fields = {}
            for text, new, old, parse in zip(texts, hashes, self._hashes, self._layout.parsers, strict=True):
                if new != old:
                    if parse is None:
                        return None
                    fields.update(parse(text.decode(errors="replace")))
            self._hashes, self._sample = hashes, self._sample._replace(**fields)
        return self._sample

    def _seldom_holds(self) -> bool:
        self._seldom_due = time.monotonic() + SELDOM_SECONDS
        appeared = any(os.access(file, os.F_OK) for file in self._paths(self._layout.absent))
        return not appeared and hash(tuple(map(_read, self._paths(self._layout.seldom)))) == self._seldom_hash

    def _paths(self, names: Iterable[_Name]) -> Iterator[str]:
        return map(self._sample.path.join, names)


def _read(file: str) -> bytes:
    descriptor = os.open(file, os.O_RDONLY | os.O_NONBLOCK)
    try:
        return os.read(descriptor, _MOST_BYTES)
    finally:
        os.close(descriptor)
