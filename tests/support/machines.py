"""Made-up machines, as roots in memory or as folders."""

import functools

from kubeletref.machines import SHAPES, Shape, tree
from numaward.host.root import MemoryRoot

# CPUs 0-3,8-11 on node 0 and 4-7,12-15 on node 1; n and n+8 are siblings.
SMALL = SHAPES["gen-small-2n-16c"]


def machine_tree(shape: Shape = SMALL):
    """Files and links, for a test to change before it makes a root of them."""
    files, links = tree(shape)
    return {path: f"{content}\n" for path, content in files.items()}, links


@functools.cache
def machine_root(shape: Shape = SMALL):
    return MemoryRoot(*machine_tree(shape))


def write_tree(folder, files, links=None):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(content)
    for name, target in (links or {}).items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).symlink_to(target)
    return folder
