"""Reads the same cgroups again and again, for a fraction of what the first reading costs.

`CgroupReader` still decides which files make a sample. Those files then stay open, and only one whose text has moved
is parsed again. When any of them but a counter moves, the cgroup is read afresh.
"""

from __future__ import annotations

import os
import resource
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import fields
from pathlib import Path

from numaward.host.cgroups import CgroupReader, Counters
from numaward.host.root import DirectoryRoot
from numaward.model.cgroups import CgroupMounts
from numaward.model.samples import CgroupSample

MOST_KEPT = 1800  # descriptors; each holds about 5 kB of kernel memory
SELDOM_SECONDS = 60.0

_SELDOM_FILES = ("/cpu.cfs_period_us", "/cpu.cfs_burst_us", "/cpu.max.burst")  # they hardly change without the quota
_SPARE_DESCRIPTORS = 1024  # for the rest of the process
_MOST_BYTES = 1 << 16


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
        self._room = min(MOST_KEPT, resource.getrlimit(resource.RLIMIT_NOFILE)[0] - _SPARE_DESCRIPTORS)
        self._taps: dict[str, _Tap] = {}
        self._unread: set[str] = set()

    def read(self, path: str) -> CgroupSample:
        return self._renewed(path) or self._tap(path, self._afresh.read)

    def read_container(self, path: str) -> CgroupSample:
        return self._renewed(path) or self._tap(path, self._afresh.read_container)

    def end_round(self) -> None:
        """Let go of the cgroups that were not read since the last call."""
        for path in self._unread:
            self._room += self._taps.pop(path).close()
        self._unread = set(self._taps)

    def _renewed(self, path: str) -> CgroupSample | None:
        self._unread.discard(path)
        tap = self._taps.get(path)
        return tap.renewed() if tap else None

    def _tap(self, path: str, read: Callable[[str], CgroupSample]) -> CgroupSample:
        if path in self._taps:
            self._room += self._taps.pop(path).close()
        self._notes.texts = {}
        sample = read(path)
        tap = self._taps[path] = _Tap(self._notes, sample, self.counters(path, sample.quota_path))
        self._room -= tap.keep_open(self._room)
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


class _Tap:
    """One cgroup's files, their last texts, and the sample that these made."""

    def __init__(self, notes: _NotingRoot, sample: CgroupSample, counters: Counters) -> None:
        self._descriptors: list[int] = []
        self._sample = sample
        self._fields = {field.name: getattr(sample, field.name) for field in fields(sample)}
        found = {file: text.encode() for file, text in notes.texts.items() if text is not None}
        self._absent = [file for file in notes.texts if file not in found]
        self._seldom = {file: text for file, text in found.items() if file.endswith(_SELDOM_FILES)}
        self._seldom_due = 0.0  # at once, since a new cgroup may be only half made
        self._files = [file for file in found if file not in self._seldom]
        self._texts = [found[file] for file in self._files]
        parsers = {notes.place(file): parse for file, parse in counters.items()}
        self._parsers = [parsers.get(file) for file in self._files]

    def __del__(self) -> None:
        self.close()

    def keep_open(self, room: int) -> int:
        """How many descriptors that took: one for each file, or none."""
        try:
            for file in self._files if len(self._files) <= room else ():
                self._descriptors.append(os.open(file, os.O_RDONLY))
        except OSError:
            self.close()
        if self._descriptors:
            self._files = []  # thousands of long names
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
            texts = [os.pread(each, _MOST_BYTES, 0) for each in self._descriptors] or list(map(_read, self._files))
        except OSError:  # it is gone, and another may have its name
            return None
        if texts != self._texts:
            for text, last, parse in zip(texts, self._texts, self._parsers, strict=True):
                if text != last:
                    if parse is None:
                        return None
                    self._fields |= parse(text.decode(errors="replace"))
            self._texts, self._sample = texts, CgroupSample(*self._fields.values())
        return self._sample

    def _seldom_holds(self) -> bool:
        self._seldom_due = time.monotonic() + SELDOM_SECONDS
        appeared = any(os.access(file, os.F_OK) for file in self._absent)
        return not appeared and all(_read(file) == text for file, text in self._seldom.items())


def _read(file: str) -> bytes:
    descriptor = os.open(file, os.O_RDONLY | os.O_NONBLOCK)
    try:
        return os.read(descriptor, _MOST_BYTES)
    finally:
        os.close(descriptor)
