"""`numaward exec`: become a command, on CPUs, memory and GPUs that the agent assigns.

The command replaces this process, so signals and the exit status need no passing on, and the agent, which watches
the process, ends the allocation however it dies.
"""

from __future__ import annotations

import os
import shutil
import signal
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from numaward.cli.connection import SocketOption, connect
from numaward.cli.options import EXIT_NO
from numaward.cli.output import note
from numaward.model.decision import ContainerPlacement
from numaward.model.errors import InputError
from numaward.model.idset import EMPTY, MAX_ID, IdSet

if TYPE_CHECKING:
    from numaward.v1.agent_pb2 import Device


_NVIDIA_VENDOR = 0x10DE


def exec(
    command: Annotated[list[str], typer.Argument(metavar="COMMAND", help="What to run, with its arguments.")],
    cpus: Annotated[int, typer.Option(metavar="<count>", min=1, max=MAX_ID, help="Exclusive CPUs.")],
    gpus: Annotated[
        int, typer.Option(metavar="<count>", min=0, max=MAX_ID, help="NVIDIA GPUs, on the same NUMA node.")
    ] = 0,
    memory: Annotated[
        str | None, typer.Option(metavar="<quantity>", help="Memory to count against the node, such as 4Gi.")
    ] = None,
    bind_memory: Annotated[
        bool, typer.Option("--bind-memory", help="Never take memory from another node, even when its own is full.")
    ] = False,
    socket: SocketOption = None,
) -> None:
    """Run a command on CPUs and GPUs that the agent assigns.

    Only other allocations are kept off those CPUs. Other processes, kernel threads and interrupts can still run there.

    Exit status 1 if it is rejected, and otherwise the command's.
    """
    environment = dict(os.environ)  # as the caller had it, before gRPC is told to be quiet
    if not shutil.which(command[0]):
        raise InputError(f"{command[0]}: no such program, or it may not be run; check its name and the PATH")
    placed, devices = _allocate(socket, cpus, memory, gpus)
    _confine(placed, bind_memory)
    environment |= visible_gpus(placed, devices)
    for number in (signal.SIGPIPE, signal.SIGXFSZ):  # Python ignores these, and that would be inherited
        signal.signal(number, signal.SIG_DFL)
    try:
        os.execvpe(command[0], command, environment)
    except OSError as error:
        raise InputError(f"{command[0]}: {error.strerror}; it cannot be run") from error


def visible_gpus(placed: ContainerPlacement, devices: Sequence[Device]) -> dict[str, str]:
    """The environment that shows a command only its GPUs: by UUID where known, else by place on the bus."""
    gpus = sorted(
        (each for each in devices if each.vendor_id == _NVIDIA_VENDOR or each.uuid), key=lambda each: each.address
    )
    granted = [index for index, gpu in enumerate(gpus) if gpu.address in {each.id for each in placed.devices}]
    if all(gpus[index].uuid for index in granted):
        return {"CUDA_VISIBLE_DEVICES": ",".join(gpus[index].uuid for index in granted)} if gpus else {}
    return {"CUDA_VISIBLE_DEVICES": ",".join(map(str, granted)), "CUDA_DEVICE_ORDER": "PCI_BUS_ID"}


def _allocate(socket: Path | None, cpus: int, memory: str | None, gpus: int) -> tuple[ContainerPlacement, list[Device]]:
    from numaward.host.proc.processes import identify
    from numaward.host.root import DirectoryRoot

    if not (myself := identify(DirectoryRoot(Path("/")), os.getpid())):
        raise InputError("/proc: this process is not in it; exec needs Linux, and the /proc of its PID namespace")
    with connect(socket) as agent:
        from numaward.v1 import agent_pb2 as pb
        from numaward.wire.decisions import decode_decision

        process = pb.Process(pid=myself.pid, start_time=myself.start_time, boot_id=myself.boot_id)
        decision = decode_decision(agent.allocate(cpus=cpus, memory=memory, gpus=gpus, process=process))
        devices = [each for each in agent.topology().devices if each.kind == pb.DEVICE_KIND_GPU]
    if not decision.admitted:
        note(f"rejected ({decision.reason}): {decision.message}")
        raise typer.Exit(EXIT_NO)
    for gap in decision.unchecked:
        note(f"not checked: {gap}")
    return decision.containers[0], devices


def _confine(placed: ContainerPlacement, bind: bool) -> None:
    from numaward.host.affinity import set_memory_policy

    if not placed.cpus:
        raise InputError("the agent's --policy pins no CPUs; give it cpuManagerPolicy: static")
    try:
        os.sched_setaffinity(0, placed.cpus)
        refused = placed.cpus - IdSet(os.sched_getaffinity(0))  # the kernel quietly drops those outside the cpuset
    except OSError:
        refused = placed.cpus
    if refused:
        raise InputError(
            f"the agent assigned CPUs {placed.cpus}, but this process may not use {refused}; "
            "run it outside any narrower cpuset, against the agent of this machine"
        )
    nodes = placed.mems or placed.numa_nodes or EMPTY
    try:
        set_memory_policy(nodes, bind=bind or bool(placed.mems))
    except OSError as error:
        if bind or placed.mems:
            raise InputError(f"memory cannot be bound to NUMA node {nodes}: {error.strerror}") from error
        note(f"no memory policy is set ({error.strerror}), so pages come from the node that first touches them")
