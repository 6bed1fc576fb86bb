"""Which pods exist on the node now."""

from __future__ import annotations

from numaward.host.root import Root
from numaward.kubernetes.cgroup_tree import read_cgroup_tree
from numaward.kubernetes.log_links import shared_namer
from numaward.model.pod import PodRef


def running_pods(root: Root) -> frozenset[PodRef] | None:
    """The pods that have a cgroup. Each has its UID, and a namespace and name if a log names it.

    None where the tree cannot be seen whole, so that "unknown" never reads as "all gone".
    """
    tree = read_cgroup_tree(root)
    if tree is None or tree.unlisted:
        return None
    # The true top has no `cgroup.type`. With one and nothing below, this is a container's view of itself.
    if not tree.pods and tree.others == ("",) and root.exists(f"{tree.mounts.cpu}/cgroup.type"):
        return None
    return frozenset(pod.ref for pod in shared_namer(root).name(tree.pods))
