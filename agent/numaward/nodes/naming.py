"""Finds the roots that `--node` names, and gives each its node's name."""

from __future__ import annotations

import os
import re
import tarfile
from collections.abc import Sequence
from itertools import count
from pathlib import Path

from numaward.host import snapshot
from numaward.model.errors import InputError

ARCHIVE_SUFFIX = re.compile(r"(?<=.)\.(tar(\.\w+)?|tgz|txz)$")


def is_root(path: Path) -> bool:
    if os.path.isdir(path):
        return os.path.lexists(path / "sys")
    try:
        # Looking into a pipe would use it up.
        return bool(ARCHIVE_SUFFIX.search(path.name)) or (os.path.isfile(path) and tarfile.is_tarfile(path))
    except (OSError, EOFError):
        return False  # reading it will give the cause


def roots_in(folder: Path) -> list[Path]:
    """The snapshots and roots that lie directly in a folder. Hidden files, such as macOS leaves, are not."""
    if not os.path.isdir(folder) or is_root(folder):
        return []
    try:
        return [each for each in sorted(folder.iterdir()) if not each.name.startswith(".") and is_root(each)]
    except OSError as error:
        raise InputError(f"{folder}: {error.strerror}; give a folder that you may read") from None


def named(roots: Sequence[Path]) -> dict[str, Path]:
    """By the name that a snapshot knows, or else its file's. A second of one name is `name-2`, if that is free."""
    names = [
        snapshot.node_name_in(path) or ARCHIVE_SUFFIX.sub("", os.path.basename(os.path.abspath(path))) or "localhost"
        for path in roots
    ]
    taken, found = set(names), dict[str, Path]()
    for name, path in zip(names, roots, strict=True):
        spare = (each for n in count(2) if (each := f"{name}-{n}") not in found and each not in taken)
        found[next(spare) if name in found else name] = path
    return found
