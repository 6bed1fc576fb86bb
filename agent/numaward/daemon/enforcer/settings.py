"""What the operator asked of enforcement, and whether the node allows it."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from numaward.enforcement.tracker import Options
from numaward.host.root import Root
from numaward.model.allocation import Owner
from numaward.model.errors import InputError
from numaward.model.settings import KubeletSettings
from numaward.sampling.kubelet import KubeletReader
from numaward.state.ownership import known_static

SOCKET_UNDER_ROOT = "run/nri/nri.sock"  # /var/run is a link to /run, which would lead out of a mounted root


@dataclass(frozen=True, kw_only=True)
class EnforcementSettings(Options):
    socket: Path


def check_allowed(
    settings: EnforcementSettings,
    root: Root,
    kubelet_config: Sequence[Path],
    owner: Owner | None,
    policy: KubeletSettings | None,
) -> None:
    """Raises InputError if this node cannot be enforced on. Handing back goes to every node, and is never refused."""
    if settings.undo:
        return
    if owner is Owner.KUBELET:
        raise InputError("--enforce nri does not go with --owner kubelet; leave out one of them")
    if policy and policy.cpu_policy == "none":
        raise InputError("--policy: it pins nothing, so there is nothing to enforce; set cpuManagerPolicy: static")
    reader = KubeletReader(root, kubelet_config)
    if reason := known_static(reader.current(reader.configured())):
        raise InputError(
            f"--enforce nri: {reason}, and two writers of a cpuset fight; leave out --enforce on this node"
        )
