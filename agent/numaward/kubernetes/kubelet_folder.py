"""Where the kubelet keeps its state and its socket."""

from __future__ import annotations

from pathlib import Path

from numaward.host.root import Root

FOLDER = "var/lib/kubelet"
SOCKET = f"{FOLDER}/pod-resources/kubelet.sock"


def find_socket(root: Root) -> Path | None:
    """Only on a live root: a socket under any other does not speak for the machine that the root describes."""
    return root.path.absolute() / SOCKET if root.live and root.path and root.exists(SOCKET) else None
