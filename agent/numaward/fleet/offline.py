"""A fleet of snapshots and roots, for `--node`."""

import os
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from pathlib import Path

from numaward.fleet.asking import Fleet, Progress
from numaward.model.errors import InputError
from numaward.nodes.local import LocalOptions, open_node
from numaward.nodes.naming import is_root, named, roots_in
from numaward.nodes.node import Node


def offline_fleet(paths: Sequence[Path], options: LocalOptions, progress: Progress) -> Fleet:
    """The nodes in these files and folders. Each is read when its turn comes, so only one is in memory."""
    roots = []
    for path in paths:
        if not os.path.exists(path):
            raise InputError(f"--node {path}: there is no such file or folder")
        if not (found := [path] if is_root(path) else roots_in(path)):
            raise InputError(
                f"--node {path}: holds no snapshot; give one, a folder of them, or a copy of sys/ and proc/"
            )
        roots += found

    def opened(path: Path) -> AbstractContextManager[Node]:
        return nullcontext(open_node(path, options))

    distinct = list({os.path.realpath(path): path for path in roots}.values())
    return Fleet({name: partial(opened, path) for name, path in named(distinct).items()}, progress=progress)
