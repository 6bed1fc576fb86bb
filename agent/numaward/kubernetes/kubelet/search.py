"""Finds the kubelet under a root: its configuration, its socket and the version in its program file."""

import functools
import os
import posixpath
import re
import stat
from pathlib import Path

from numaward.host.root import Root
from numaward.kubernetes.kubelet.config import configuration_in, drop_in_paths, merged_settings
from numaward.kubernetes.kubelet.launch import Launch, find_process
from numaward.model.kubelet import FOLDER, SOCKET, moved
from numaward.model.settings import KubeletSettings

# The linker stores a string that the build sets between zero bytes. Go's other strings have none.
_STAMP = re.compile(rb"\0(v1\.[0-9]{2,3}\.[0-9]{1,4}(?:[-+][-+.0-9A-Za-z]{1,60})?)(?=\0)")
_CHUNK_BYTES = 1 << 20
_OVERLAP_BYTES = 128
_MOST_BYTES = 512 << 20


def find_kubelet_settings(root: Root, launch: Launch) -> KubeletSettings | str:
    """The kubelet's settings, or else why this root does not show them. Raises InputError for a malformed file."""
    if launch.unseen:
        return _not_found(launch.unseen)
    if not (launch.file or launch.drop_ins or launch.complete):
        return _not_found()  # any flags may be only a part, beside a file that is out of sight
    drop_ins = list(drop_in_paths(root, launch.drop_ins)) if launch.drop_ins else []
    if launch.drop_ins and not (drop_ins or (launch.file and root.exists(launch.drop_ins))):
        return _not_found(f"{launch.drop_ins}/")
    documents = []
    for path in ([launch.file] if launch.file else []) + drop_ins:
        if (text := root.read(path)) is None:
            return _not_found(path)
        documents.append(configuration_in(text.encode(), posixpath.join(root.name, path)))
    settings = merged_settings(documents.pop(0) if launch.file else None, documents, launch.flags)
    if launch.reserves_in and not (settings.system_reserved or settings.reserved_cpus):
        return _not_found(f"{launch.reserves_in}/")
    return settings


def _not_found(path: str = "") -> str:
    return "its configuration was not found" + (f" (/{path} is missing, empty or out of sight)" if path else "")


def find_socket(root: Root, folder: str = FOLDER) -> Path | None:
    """The PodResources socket of a live root. One under any other root does not speak for that root's machine."""
    socket = moved(SOCKET, folder)
    return root.path.absolute() / socket if root.live and root.path and root.exists(socket) else None


def find_kubelet_version(root: Root) -> str | None:
    """The kubelet's version, or None unless the root is live and shows the kubelet's process and program."""
    if not (root.live and root.path and (process := find_process(root))):
        return None
    pid, (started_as, *_) = process
    # `exe` is what really runs, but reading it takes privileges.
    for program in (root.path / f"proc/{pid}/exe", root.path / posixpath.normpath(f"/{started_as}").lstrip("/")):
        try:
            status = program.stat()
            if stat.S_ISREG(status.st_mode) and status.st_size <= _MOST_BYTES:
                return _stamp_of(program, (status.st_ino, status.st_mtime_ns))
        except OSError:
            continue
    return None


@functools.lru_cache(maxsize=1)
def _stamp_of(program: Path, identity: tuple[int, int]) -> str | None:
    """The version stamped into the program, or None if it holds none or several. `identity` keys the cache."""
    stamps: set[bytes] = set()
    with program.open("rb", buffering=0) as file:
        for offset in range(0, os.fstat(file.fileno()).st_size, _CHUNK_BYTES):
            stamps.update(_STAMP.findall(os.pread(file.fileno(), _CHUNK_BYTES + _OVERLAP_BYTES, offset)))
    return stamps.pop().decode() if len(stamps) == 1 else None
