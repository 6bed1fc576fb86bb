"""Machines by name: made-up ones, written on demand, and captures from folders of archives."""

from __future__ import annotations

import contextlib
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from numaward.model.machine import Machine

from .compare import load_machine
from .machines import SHAPES, Shape, write_archive

SUFFIX = ".tar.xz"


class Catalogue:
    def __init__(self, scratch: Path, folders: Sequence[Path], shapes: Mapping[str, Shape]) -> None:
        for folder in folders:
            if not any(folder.glob(f"*{SUFFIX}")):
                raise SystemExit(f"{folder}: no *{SUFFIX} here; name a folder of machine archives")
        self._scratch = scratch
        self._shapes = shapes
        self._captures = {path.name.removesuffix(SUFFIX): path for each in folders for path in each.glob(f"*{SUFFIX}")}

    @property
    def names(self) -> list[str]:
        return sorted({*self._shapes, *self._captures})

    def archive(self, name: str) -> Path:
        name = name.removesuffix(SUFFIX)
        if name in self._captures:
            return self._captures[name]
        if name not in self._shapes:
            raise SystemExit(f"no machine {name}; name the folder of {name}{SUFFIX} with --machines")
        path = self._scratch / f"{name}{SUFFIX}"
        if not path.exists():
            write_archive(self._shapes[name], path)
        return path

    def machine(self, name: str) -> Machine:
        return load_machine(self.archive(name))


@contextlib.contextmanager
def open_catalogue(folders: Sequence[Path] = (), shapes: Mapping[str, Shape] = SHAPES) -> Iterator[Catalogue]:
    with tempfile.TemporaryDirectory(prefix="kubeletref-machines-") as scratch:
        yield Catalogue(Path(scratch), folders, shapes)
