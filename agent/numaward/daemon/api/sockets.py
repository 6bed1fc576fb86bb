"""Takes a Unix socket's name for one agent, and binds it so that it is never open to more users than intended.

gRPC deletes whatever socket it finds at its address, even one in use. So the name is locked and examined first.
"""

import fcntl
import os
import socket
import stat
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import grpc

from numaward.model.errors import InputError
from numaward.paths import grpc_target

MAX_PATH_BYTES = 107  # sun_path, less its terminator


@contextmanager
def claim(path: Path, flag: str) -> Iterator[None]:
    """Hold the name `path` until the block ends, then remove all that was made for it. `flag` is for messages."""
    if (length := len(os.fsencode(path))) > MAX_PATH_BYTES:
        raise InputError(
            f"{path}: a socket's path has at most {MAX_PATH_BYTES} bytes, not {length}; pass a shorter {flag}"
        )
    with ExitStack() as undo:
        try:
            undo.enter_context(folder(path.parent))
            undo.enter_context(_lock(Path(f"{path}.lock")))
            _remove_stale(path, flag)
        except BlockingIOError:
            raise InputError(f"{path}: another agent is serving here; stop it, or pass another {flag}") from None
        except OSError as error:
            raise InputError(f"{path}: cannot listen here: {error.strerror}; pass another {flag}") from error
        undo.callback(path.unlink, missing_ok=True)
        yield


def bind(server: grpc.Server, path: Path, mode: int, flag: str) -> None:
    """Bind the socket with this mode. Call it before other threads make files, since it sets the umask."""
    usual = os.umask(0o777 & ~mode)
    try:
        server.add_insecure_port(grpc_target(path))
    except RuntimeError as error:
        raise InputError(f"{path}: its folder cannot hold a socket; pass another {flag}") from error
    finally:
        os.umask(usual)


@contextmanager
def folder(path: Path) -> Iterator[None]:
    """Make a folder and its parents. If the block fails, remove those that were made and are still empty.

    After a clean run they stay, since a pod that has mounted one would lose the next agent's socket.
    """
    missing = [each for each in (path, *path.parents) if not os.path.lexists(each)]
    try:
        for each in reversed(missing):
            each.mkdir(0o755, exist_ok=True)
        yield
    except BaseException:
        for each in missing:
            with suppress(OSError):
                each.rmdir()
        raise


@contextmanager
def _lock(path: Path) -> Iterator[None]:
    while True:
        with open(os.open(path, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o600), "rb") as file:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            if os.fstat(file.fileno()).st_nlink == 0:
                continue  # its last holder removed it between our open and our lock
            try:
                yield
            finally:
                path.unlink(missing_ok=True)
            return


def _remove_stale(path: Path, flag: str) -> None:
    if not os.path.lexists(path):
        return
    if not stat.S_ISSOCK(path.lstat().st_mode):
        raise InputError(f"{path}: it exists and is not a socket; move it, or pass another {flag}")
    with socket.socket(socket.AF_UNIX) as probe:
        probe.setblocking(False)
        try:
            probe.connect(os.fspath(path))
        except ConnectionRefusedError:
            path.unlink()
            return
        except BlockingIOError:
            pass  # a listener whose queue is full
    raise InputError(f"{path}: another program is listening here; stop it, or pass another {flag}")
