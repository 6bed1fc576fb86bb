"""Packs a snapshot's entries as a tar.xz archive."""

from __future__ import annotations

import io
import lzma
import tarfile
from collections.abc import Iterable

from numaward.host.snapshot import EARLIER
from numaward.host.snapshot_recording import Entry

_XZ_PRESET = 2  # it needs 17 MiB; the default's 94 MiB would count against the limit of the agent's pod


def pack(entries: Iterable[Entry], unix_time: float) -> bytes:
    """The two samples of a file lie side by side, so that the second costs next to nothing."""
    packed = io.BytesIO()
    with (
        lzma.open(packed, "wb", preset=_XZ_PRESET) as stream,
        tarfile.open(fileobj=stream, mode="w", format=tarfile.GNU_FORMAT) as archive,
    ):
        for entry in sorted(entries, key=lambda each: (each.path.removeprefix(f"{EARLIER}/"), each.path)):
            member, content = tarfile.TarInfo(entry.path), (entry.text or "").encode()
            member.mtime, member.size = int(unix_time), len(content)
            if entry.target is not None:
                member.type, member.linkname = tarfile.SYMTYPE, entry.target
            elif entry.text is None:
                member.type, member.mode = tarfile.DIRTYPE, 0o755
            archive.addfile(member, io.BytesIO(content))
    return packed.getvalue()
