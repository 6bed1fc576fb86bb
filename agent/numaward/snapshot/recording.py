"""What may enter a snapshot from a node's files, and the root that notes it as our own readers ask for it."""

import gzip
import io
import json
import lzma
import posixpath
import re
import tarfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from numaward.host.proc.kernel import HIDEPID
from numaward.host.root import Root

_THREAD = r"proc/[0-9]+/task/[0-9]+"
_CONTENTS = re.compile(
    rf"""
      sys/devices/system/(cpu|node)/.+
    | sys/devices/virtual/memory_tiering/memory_tier[0-9]+/nodelist
    | sys/devices/.+/dax[^/]+/target_node
    | proc/driver/nvidia/gpus/[^/]+/numa_status
    | sys/kernel/mm/(hugepages/.+|transparent_hugepage/(enabled|defrag))
    | sys/kernel/sched_ext/(state|root/ops)
    | sys/bus/pci/devices/[^/]+/(class|vendor|numa_node|local_cpulist|local_cpus)
    | sys/fs/cgroup/(.+/)?((cgroup|cpu|cpuacct|cpuset|memory)\.[a-z_.]+|hugetlb\.[0-9]+[KMG]B\.numa_stat|tasks)
    | proc/(cpuinfo|interrupts|meminfo|softirqs|stat|uptime|version|vmstat)
    | proc/sys/kernel/(numa_balancing|osrelease|random/boot_id|sched_cfs_bandwidth_slice_us)
    | proc/self/mounts
    | proc/sys/vm/(numa_stat|zone_reclaim_mode)
    | proc/[0-9]+/cgroup
    | {_THREAD}/(sched|schedstat|stat|status)
    """,
    re.VERBOSE | re.DOTALL,
)
_NAMES = re.compile(rf"sys/.+|{_THREAD}|var/log/(containers|pods)/[^/]+", re.DOTALL)
_TASKS = re.compile(r"proc/[0-9]+/task")
_THREAD_FILE = re.compile(rf"{_THREAD}/(\w+)")
_THREAD_LINES = {
    "sched": re.compile(r"^se\.nr_migrations\s*:.*\n?", re.MULTILINE),
    "status": re.compile(r"^Cpus_allowed_list:.*\n?", re.MULTILINE),
}
_STAT_FIELDS = (19, 36)  # after the thread's name: its start time and its last CPU
_POD_LOGS = re.compile(r"^/var/log/pods/")


class Entry(NamedTuple):
    """A folder, unless it has a text or a link's target."""

    path: str
    text: str | None = None
    target: str | None = None


class RecordingRoot:
    """A root that records what is read, and reads it once. It is never live, so readers act as in a replay."""

    def __init__(self, root: Root) -> None:
        self.name = root.name
        self.live = False
        self.path: Path | None = None
        self.refused: set[str] = set()  # files that a reader wanted, and that may not be stored
        self._root = root
        self._texts: dict[str, str | None] = {}
        self._targets: dict[str, str | None] = {}
        self._names: dict[str, list[str]] = {}
        self._folders: dict[str, list[str]] = {}
        self._exists: dict[str, bool] = {}
        self._packed = io.BytesIO()
        self._spool = io.BufferedWriter(gzip.GzipFile(fileobj=self._packed, mode="wb", compresslevel=1))

    def read(self, path: str) -> str | None:
        if not _CONTENTS.fullmatch(path) or ".." in path.split("/"):
            self.refused.add(path)
            return None
        if _THREAD_FILE.fullmatch(path):
            return self._spooled(path)
        if path not in self._texts:
            text = self._root.read(path)
            self._texts[path] = text and _scrubbed(path, text)
        return self._texts[path]

    def _spooled(self, path: str) -> str | None:
        """A thread's file. There can be hundreds of thousands, so they are kept compressed."""
        if (text := self._root.read(path)) is not None:
            text = text and _scrubbed(path, text)
            self._spool.write(json.dumps([path, text]).encode() + b"\n")
        return text

    def thread_entries(self) -> Iterator[Entry]:
        """The threads' files. Nothing more can be recorded afterwards."""
        self._spool.close()
        with gzip.open(io.BytesIO(self._packed.getvalue())) as lines:
            yield from (Entry(*json.loads(line)) for line in lines)

    def names(self, path: str) -> list[str]:
        if _TASKS.fullmatch(path):  # a thread's folder comes with its files
            return sorted(self._root.names(path))
        if path not in self._names:
            self._names[path] = sorted(self._root.names(path))
        return list(self._names[path])

    def folders(self, path: str) -> list[str]:
        if path not in self._folders:
            self._folders[path] = sorted(self._root.folders(path))
        return list(self._folders[path])

    def link_target(self, path: str) -> str | None:
        if path not in self._targets:
            self._targets[path] = self._root.link_target(path)
        return self._targets[path]

    def exists(self, path: str) -> bool:
        if path not in self._exists:
            self._exists[path] = self._root.exists(path)
        return self._exists[path]

    def entries(self) -> Iterator[Entry]:
        """With `thread_entries`, a tree that answers as the node did. A file that was only listed is empty."""
        texts = {path: text for path, text in self._texts.items() if text is not None}
        links = {path: target for path, target in self._targets.items() if target and _NAMES.fullmatch(path)}
        folders = {f"{folder}/{name}" for folder, names in self._folders.items() for name in names}
        listed = {f"{folder}/{name}" for folder, names in self._names.items() for name in names}
        seen = {path for path in (*folders, *listed, *self._exists) if self._exists.get(path, True)}
        seen = set(filter(_NAMES.fullmatch, seen))
        parents = {parent for path in (*texts, *links, *seen) for parent in _parents(path)}
        yield from (Entry(path, text) for path, text in texts.items())
        for path, target in links.items():
            # Relative, so that once it is unpacked it never leads to the logs of the machine that it lies on.
            yield Entry(path, target=_POD_LOGS.sub("../pods/", target))
        for path in seen.difference(texts, links, parents):
            folder, name = posixpath.split(path)
            if path in folders or path.startswith("proc/") or name in self._root.folders(folder):
                yield Entry(path)
            elif path not in self._texts:  # one that could not be read must not read as empty
                yield Entry(path, "")


def _scrubbed(path: str, text: str) -> str:
    """A file's text, without a thread's name, owner and addresses. Only the scheduler's figures stay."""
    if path == "proc/self/mounts":  # nor does anything of the mount table but one option
        return "".join(f"proc /proc proc hidepid={option} 0 0\n" for option in HIDEPID.findall(text))
    name = match[1] if (match := _THREAD_FILE.fullmatch(path)) else ""
    if name in _THREAD_LINES:
        return "".join(_THREAD_LINES[name].findall(text))
    if name == "stat":
        fields = text.rpartition(")")[2].split()
        return f"0 () {' '.join(each if place in _STAT_FIELDS else '0' for place, each in enumerate(fields))}\n"
    return text


def _parents(path: str) -> Iterator[str]:
    while path := posixpath.dirname(path):
        yield path


_XZ_PRESET = 2  # it needs 17 MiB; the default's 94 MiB would count against the limit of the agent's pod


def pack(entries: Iterable[Entry], unix_time: float) -> Iterator[bytes]:
    """The entries as a .tar.xz, piece by piece. It holds on to none of them, as `tarfile.TarFile` would."""
    packer = lzma.LZMACompressor(preset=_XZ_PRESET)
    for entry in entries:
        member, content = tarfile.TarInfo(entry.path), (entry.text or "").encode()
        member.mtime, member.size = int(unix_time), len(content)
        if entry.target is not None:
            member.type, member.linkname = tarfile.SYMTYPE, entry.target
        elif entry.text is None:
            member.type, member.mode = tarfile.DIRTYPE, 0o755
        padding = bytes(-len(content) % tarfile.BLOCKSIZE)
        if piece := packer.compress(member.tobuf(tarfile.GNU_FORMAT) + content + padding):
            yield piece
    yield packer.compress(bytes(tarfile.RECORDSIZE)) + packer.flush()
