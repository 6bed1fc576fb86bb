"""Whether the host's cgroups were mounted for the agent read-only all the way down."""

import os
from contextlib import suppress
from pathlib import Path

from numaward.host.root import Root
from numaward.model.cgroups import CGROUP_TOP


def writable_cgroups(root: Root) -> Path | None:
    """A controller that is writable although the folder above it is not, as some runtimes leave a submount."""
    if root.path is None or root.path == Path("/"):  # on the host itself, that is how systemd mounts them
        return None
    top = root.path / CGROUP_TOP
    with suppress(OSError):
        if _is_read_only(top):
            return next((each for each in sorted(top.iterdir()) if not _is_read_only(each)), None)
    return None


def _is_read_only(path: Path) -> bool:
    return bool(os.statvfs(path).f_flag & os.ST_RDONLY)
