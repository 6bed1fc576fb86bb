"""`numaward snapshot`: save the node as one archive."""

from __future__ import annotations

import os
import shlex
import sys
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from numaward.cli.connection import SocketOption, connect, silence_grpc
from numaward.cli.options import (
    KubeletConfigOption,
    KubeletVersionOption,
    PolicyOption,
    RootOption,
    StateDirOption,
    seconds,
)
from numaward.cli.output import note, printable, watch
from numaward.model.errors import AgentUnreachable, InputError
from numaward.paths import default_state_dir, find_socket

if TYPE_CHECKING:
    from numaward.snapshot.agent_records import AgentRecords

_STANDARD_OUTPUT = Path("-")


def snapshot(
    file: Annotated[
        Path,
        typer.Argument(
            metavar="FILE", help="Where to save it, such as node.tar.xz; - for standard output.", readable=False
        ),
    ],
    root: RootOption = Path("/"),
    window: Annotated[str, typer.Option(metavar="<duration>", help="The time between its two samples.")] = "5s",
    socket: SocketOption = None,
    state_dir: StateDirOption = None,
    policy: PolicyOption = None,
    kubelet_config: KubeletConfigOption = None,
    kubelet_version: KubeletVersionOption = None,
) -> None:
    """Save the node as one archive that --root reads anywhere.

    It holds names of pods and cgroups, but no environment, secrets, logs or command lines.
    """
    silence_grpc()
    from numaward.host.archive import open_root
    from numaward.host.snapshot import is_snapshot
    from numaward.kubernetes.kubelet.given import read_kubelet_settings
    from numaward.snapshot.capture import archive_of, capture

    length = seconds(window, "--window", within=("1ms", "10m"))
    _check_destination(file, root)
    if state_dir and not os.path.isdir(state_dir):
        raise InputError(f"{state_dir}: there is no such folder; give --state-dir what `numaward serve` was given")
    if is_snapshot(opened := open_root(root)):
        raise InputError(f"{root}: it is a snapshot already; copy it instead")
    settings = read_kubelet_settings([policy]) if policy else None
    if socket:
        with connect(socket) as agent:
            agent.status()  # a wrong path must not cost the wait

    taken = capture(opened, length, watch, kubelet_config=kubelet_config or (), kubelet_version=kubelet_version)
    records = replace(_agent_records(socket, state_dir, opened.live), policy=settings)
    archive = archive_of(taken, records)
    _save(file, archive)

    for problem in (*records.problems, *(f"NVML: {each}" for each in taken.gpus.problems)):
        note(f"left out: {problem}")
    if taken.earlier is None:
        note(f"{root} is no running machine, so the snapshot has one sample only")
    if file != _STANDARD_OUTPUT and file.is_file():
        name = shlex.quote(str(file))
        print(printable(f"Saved {name} ({-(-len(archive) // 1000):,} kB). Try: numaward diagnose --root {name}"))


def _agent_records(socket: Path | None, state_dir: Path | None, live: bool) -> AgentRecords:
    """The records of the agent that is named, or for a live root of this machine's."""
    from numaward.snapshot.agent_records import AgentRecords, read_state_dir

    if live and not socket and not state_dir:
        socket = found if os.path.exists(found := find_socket()) else None
    if live and not state_dir:
        state_dir = default_state_dir()
    records = read_state_dir(state_dir) if state_dir else AgentRecords()
    if socket is None:
        return records
    try:
        with connect(socket) as agent:
            return records.with_answers(agent)
    except (AgentUnreachable, InputError) as error:
        return replace(records, problems=(*records.problems, str(error)))


def _check_destination(file: Path, root: Path) -> None:
    if file == _STANDARD_OUTPUT:
        if sys.stdout.isatty():
            raise InputError(
                "standard output is a terminal; redirect it to a file, and with `kubectl exec` leave out -t"
            )
        return
    folder = os.path.dirname(os.path.realpath(file))
    if os.path.isdir(file):
        raise InputError(f"{file}: it is a folder; name a file, such as {file / 'node.tar.xz'}")
    if os.path.realpath(file) == os.path.realpath(root):
        raise InputError(f"{file}: it is the --root, and would be lost; name another file")
    if not _is_stream(file) and not (os.path.isdir(folder) and os.access(folder, os.W_OK)):
        raise InputError(f"{file}: its folder is missing or not writable; name another file, or - for standard output")


def _save(file: Path, archive: bytes) -> None:
    from numaward.store.atomic import replace_file

    try:
        if file == _STANDARD_OUTPUT:
            with open(sys.stdout.fileno(), "wb", closefd=False) as stream:
                stream.write(archive)
        elif _is_stream(file):
            file.write_bytes(archive)
        else:
            replace_file(Path(os.path.realpath(file)), archive)
    except BrokenPipeError:
        raise
    except OSError as error:
        raise InputError(f"{file}: cannot be written ({error.strerror}); make room, or name another file") from None


def _is_stream(file: Path) -> bool:
    """Whether it is a pipe or a device, which is written to and never replaced."""
    return os.path.exists(file) and not os.path.isfile(file)
