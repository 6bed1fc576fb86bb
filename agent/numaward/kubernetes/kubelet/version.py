"""Learns the kubelet's version from its program file, without running it."""

from __future__ import annotations

import functools
import os
import posixpath
import re
import stat
from collections.abc import Iterator
from pathlib import Path

from numaward.host.root import Root

# The linker stores a string that the build sets between zero bytes. Go's other strings have none.
_STAMP = re.compile(rb"\0(v1\.[0-9]{2,3}\.[0-9]{1,4}(?:[-+][-+.0-9A-Za-z]{1,60})?)(?=\0)")
_CHUNK_BYTES = 1 << 20
_OVERLAP_BYTES = 128
_MOST_BYTES = 512 << 20


def find_kubelet_version(root: Root) -> str | None:
    """None unless the root is live, and shows the kubelet's process and program."""
    for program in _programs(root):
        try:
            status = program.stat()
            if stat.S_ISREG(status.st_mode) and status.st_size <= _MOST_BYTES:
                return _stamp_of(program, (status.st_ino, status.st_mtime_ns))
        except OSError:
            continue
    return None


def _programs(root: Root) -> Iterator[Path]:
    """`exe` is what really runs, but takes privileges. Any pod can call its process `kubelet`."""
    if not (root.live and root.path):
        return
    for pid in sorted(int(name) for name in root.names("proc") if name.isdecimal()):
        program = (root.read(f"proc/{pid}/cmdline") or "").partition("\0")[0]
        if posixpath.basename(program) == "kubelet" and "kubepods" not in (root.read(f"proc/{pid}/cgroup") or ""):
            yield root.path / f"proc/{pid}/exe"
            yield root.path / posixpath.normpath(f"/{program}").lstrip("/")
            return


@functools.lru_cache(maxsize=1)
def _stamp_of(program: Path, identity: tuple[int, int]) -> str | None:
    """None also where the file holds several that differ."""
    stamps: set[bytes] = set()
    with program.open("rb", buffering=0) as file:
        for offset in range(0, os.fstat(file.fileno()).st_size, _CHUNK_BYTES):
            stamps.update(_STAMP.findall(os.pread(file.fileno(), _CHUNK_BYTES + _OVERLAP_BYTES, offset)))
    return stamps.pop().decode() if len(stamps) == 1 else None
