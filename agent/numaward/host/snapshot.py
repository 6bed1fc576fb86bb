"""A snapshot's layout. It is a root like any other, the later sample, with a `numaward/` folder that holds the rest.

```
sys/ proc/ var/log/     the later sample
numaward/manifest.json  the format, when it was taken, boot id, page size and the node's name
numaward/NAME.json      answers that are no file on a node: NVML's, the kubelet's, the agent's
numaward/earlier/       the earlier sample, as a root with a numaward/ folder of its own
```
"""

from __future__ import annotations

import json
import lzma
import posixpath
import tarfile
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

from numaward.host.nvml.client import GpuReport
from numaward.host.nvml.facts import GpuFacts
from numaward.host.root import Root
from numaward.model.errors import InputError
from numaward.model.text import clean

FORMAT = 1
FOLDER = "numaward"
EARLIER = f"{FOLDER}/earlier"
MANIFEST = "manifest"
NVML = "nvml"

_MOST_MANIFEST_BYTES = 1 << 16
_YEAR_9000 = 221_845_392_000

_Part = TypeVar("_Part")


def part_path(name: str) -> str:
    return f"{FOLDER}/{name}.json"


def is_snapshot(root: Root) -> bool:
    return not root.live and root.exists(part_path(MANIFEST))


def check_snapshot(root: Root) -> None:
    """Raise InputError for a snapshot that cannot be read whole. Any other root passes."""
    version = read_part(root, MANIFEST, lambda manifest: int(manifest["format"]))
    if version is not None and version > FORMAT:
        raise InputError(
            f"{root.name}: the snapshot has format {version}, and this numaward reads up to {FORMAT}; "
            "open it with the newer numaward that took it"
        )
    for path in read_part(root, MANIFEST, lambda manifest: [str(each) for each in manifest["parts"]]) or ():
        if not root.exists(path):
            raise InputError(f"{root.name}: the snapshot lacks {path}; copy or unpack all of it again")


def read_part(root: Root, name: str, parse: Callable[[Any], _Part]) -> _Part | None:
    """A snapshot's parsed part, or None where the root has no such part. Raises InputError."""
    if not is_snapshot(root) or not root.exists(part_path(name)):
        return None
    try:
        return parse(json.loads(root.read(part_path(name)) or ""))
    except (ValueError, KeyError, TypeError, AttributeError, OverflowError, RecursionError):
        raise InputError(f"{root.name}: {part_path(name)} is damaged; copy or take the snapshot again") from None


def node_name_in(path: Path) -> str:
    """The node's name, if the snapshot at this path knows it. Only an archive's first entry, its manifest, is read."""
    try:
        if path.is_dir():
            text = (path / part_path(MANIFEST)).read_bytes()
        elif not path.is_file():
            return ""
        else:
            with tarfile.open(path) as archive:
                first = archive.next()
                content = first and first.name == part_path(MANIFEST) and archive.extractfile(first)
                text = content.read(_MOST_MANIFEST_BYTES) if content else b"{}"
        return clean(json.loads(text).get("node_name") or "")
    except (OSError, EOFError, ValueError, TypeError, AttributeError, tarfile.TarError, lzma.LZMAError, zlib.error):
        return ""  # reading all of it will give the cause


def taken_at(root: Root) -> float | None:
    """The Unix time of a snapshot's later sample."""
    return read_part(root, MANIFEST, lambda manifest: unix_time(manifest["taken_at"]))


def unix_time(stored: float) -> float:
    """A stored time as a float. Raises ValueError or TypeError for what no calendar can show."""
    if not 0 <= stored < _YEAR_9000:
        raise ValueError("a time is out of range")
    return float(stored)


def stored_gpus(root: Root) -> GpuReport:
    """What NVML answered when a snapshot was taken. Empty for any other root."""

    def parse(report: Any) -> GpuReport:
        return GpuReport(tuple(map(GpuFacts.from_json, report["gpus"])), tuple(report["problems"]))

    return read_part(root, NVML, parse) or GpuReport()


def earlier_root(root: Root) -> Root | None:
    """The first of a snapshot's two samples. None for any other root."""
    return _Subtree(root, EARLIER) if is_snapshot(root) and root.exists(f"{EARLIER}/sys") else None


class _Subtree:
    def __init__(self, root: Root, folder: str) -> None:
        self.name = posixpath.join(root.name, folder)
        self.live = False
        self.path: Path | None = root.path and root.path / folder
        self._root = root
        self._prefix = f"{folder}/"

    def read(self, path: str) -> str | None:
        return self._root.read(self._prefix + path)

    def names(self, path: str) -> list[str]:
        return self._root.names(self._prefix + path)

    def folders(self, path: str) -> list[str]:
        return self._root.folders(self._prefix + path)

    def link_target(self, path: str) -> str | None:
        return self._root.link_target(self._prefix + path)

    def exists(self, path: str) -> bool:
        return self._root.exists(self._prefix + path)
