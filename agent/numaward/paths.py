"""Where an agent keeps its sockets and its state unless told otherwise, and where a client looks for it."""

import os
from pathlib import Path
from urllib.parse import quote

SYSTEM_SOCKET = Path("/run/numaward/agent.sock")
SYSTEM_STATE = Path("/var/lib/numaward")


def default_state_dir() -> Path:
    if os.geteuid() == 0:
        return SYSTEM_STATE
    return (_xdg_folder("XDG_STATE_HOME") or Path("~/.local/state").expanduser()) / "numaward"


def default_socket() -> Path:
    if os.geteuid() == 0:
        return SYSTEM_SOCKET
    runtime = _xdg_folder("XDG_RUNTIME_DIR")
    return (runtime / "numaward" if runtime else default_state_dir()) / SYSTEM_SOCKET.name


def query_socket_beside(socket: Path) -> Path:
    """The folder is named after the whole socket, so agents with different sockets never share it."""
    return socket.parent / f"{socket.name}.d" / "query.sock"


def find_socket() -> Path:
    """The user's own agent if there is one; else as much of the system's as the user may reach."""
    candidates = (default_socket(), SYSTEM_SOCKET, query_socket_beside(SYSTEM_SOCKET))
    usable = [path for path in candidates if os.access(path, os.W_OK)]
    present = [path for path in candidates if os.path.exists(path)]
    return (usable or present or candidates)[0]


def grpc_target(socket: Path) -> str:
    """gRPC reads the address as a URI, where `?`, `#` and `%` would mean something else."""
    return f"unix:{quote(os.fsencode(socket))}"


def _xdg_folder(variable: str) -> Path | None:
    value = os.environ.get(variable, "")
    return Path(value) if os.path.isabs(value) else None  # the standard says to ignore a relative one
