"""Runs a command with no network and its own /sys/fs/cgroup, /var/log and /var/lib, and removes all that it leaves."""

from __future__ import annotations

import os
import shlex
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

from numaward.model.cgroups import CGROUP_TOP, CgroupMounts

TOP = Path("/", CGROUP_TOP)
CONTROLLERS = ("cpu", "cpuacct", "cpuset", "memory")
MOUNTS = CgroupMounts(1, *(f"{CGROUP_TOP}/{name}" for name in CONTROLLERS), pressure=None)

_SHARES = 65_536  # over whatever else runs on the machine
_PATIENCE_SECONDS = 120


def check_machine() -> None:
    if os.geteuid() or len({(TOP / name).resolve() for name in CONTROLLERS if (TOP / name).exists()}) < 4:
        sys.exit(f"The benchmark needs root, and cgroup v1 with {', '.join(CONTROLLERS)} each mounted apart.")


def run_enclosed(command: list[str], scratch: Path) -> int:
    # Below our own memory cgroup, so that its limit holds.
    own = dict(line.split(":", 2)[1:] for line in Path("/proc/self/cgroup").read_text().splitlines())
    tree = {name: TOP / name / scratch.name for name in CONTROLLERS}
    tree["memory"] = TOP / "memory" / own["memory"].lstrip("/") / scratch.name
    stage = scratch / "stage"
    steps = [
        "ip link set lo up",
        f"mount --no-mtab --mkdir -t tmpfs none {shlex.quote(str(stage))}",
        *(shlex.join(["mount", "-n", "--mkdir", "--bind", str(tree[name]), f"{stage}/{name}"]) for name in tree),
        f"umount --no-mtab --recursive {TOP}",
        f"mount --no-mtab -t tmpfs none {TOP}",
        *(shlex.join(["mount", "-n", "--mkdir", "--move", f"{stage}/{name}", f"{TOP}/{name}"]) for name in tree),
        *(f"mount --no-mtab -t tmpfs none {folder}" for folder in ("/var/log", "/var/lib")),
        "mount --no-mtab -t proc none /proc",  # with inodes of its own, so that only our readers are seen on them
        f"echo $$ > {TOP}/cpu/cgroup.procs",
        f"exec {shlex.join(command)}",
    ]
    endings = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
    for ending in endings:
        signal.signal(ending, signal.default_int_handler)
    process = None
    try:
        for folder in tree.values():
            folder.mkdir()
        for name in ("cpuset.cpus", "cpuset.mems"):
            (tree["cpuset"] / name).write_text((TOP / "cpuset" / name).read_text())
        (tree["cpu"] / "cpu.shares").write_text(str(_SHARES))
        process = subprocess.Popen(["unshare", "-n", "-m", "sh", "-ec", "\n".join(steps)], start_new_session=True)
        return process.wait()
    finally:
        for ending in endings:
            signal.signal(ending, signal.SIG_IGN)
        if process:
            process.kill()
            process.wait()
        for folder in tree.values():
            _remove(folder)


def _remove(top: Path) -> None:
    """With the processes in it, which take a moment to die."""
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while top.exists():
        if time.monotonic() > deadline:
            sys.exit(f"{top} could not be removed")
        for folder, _, _ in os.walk(top, topdown=False):
            with suppress(OSError):
                for pid in Path(folder, "cgroup.procs").read_text().split():
                    os.kill(int(pid), signal.SIGKILL)
                os.rmdir(folder)
