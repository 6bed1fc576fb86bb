"""Real cgroups on the running kernel, v1 or v2, that are gone afterwards together with their processes."""

import contextlib
import subprocess
import uuid
from pathlib import Path

from tests.support.needs import lacking, superuser

TOP = Path("/sys/fs/cgroup")
SPIN = ["sh", "-c", "while :; do :; done"]


class Cgroup:
    def __init__(self, path, mounts, cleanup):
        self.path = path  # as the `cgroup` label spells it
        self.folders = [mount / path.lstrip("/") for mount in mounts]  # the CPU controller's comes first
        self._mounts = mounts
        self._cleanup = cleanup
        for folder in self.folders:
            folder.mkdir()
            cleanup.callback(folder.rmdir)

    def child(self, name):
        if self._mounts == [TOP]:
            (self.folders[0] / "cgroup.subtree_control").write_text("+cpu")
        return Cgroup(f"{self.path}/{name}", self._mounts, self._cleanup)

    def limit(self, cores, period_us=100_000):
        quota = round(cores * period_us)
        if self._mounts == [TOP]:
            (self.folders[0] / "cpu.max").write_text(f"{quota} {period_us}")
        else:
            (self.folders[0] / "cpu.cfs_period_us").write_text(str(period_us))
            (self.folders[0] / "cpu.cfs_quota_us").write_text(str(quota))
        return self

    def run(self, command=SPIN):
        process = subprocess.Popen(command, stdin=subprocess.DEVNULL)
        self._cleanup.callback(process.wait)
        self._cleanup.callback(process.kill)
        for folder in self.folders:
            (folder / "cgroup.procs").write_text(str(process.pid))
        return process

    def stat(self, key):
        return int(dict(line.split() for line in (self.folders[0] / "cpu.stat").read_text().splitlines())[key])


def _mounts():
    if (TOP / "cgroup.controllers").exists():
        return [TOP] if "cpu" in (TOP / "cgroup.subtree_control").read_text().split() else []
    present = [(TOP / name).resolve() for name in ("cpu", "cpuacct", "unified") if (TOP / name).exists()]
    return list(dict.fromkeys(present)) if (TOP / "cpu").exists() else []


@contextlib.contextmanager
def real_cgroup():
    superuser()
    mounts = _mounts() or lacking("needs the CPU cgroup controller")
    with contextlib.ExitStack() as cleanup:
        try:
            group = Cgroup(f"/numaward-test-{uuid.uuid4().hex[:12]}", mounts, cleanup)
        except OSError as error:
            lacking(f"needs to make a cgroup ({error.strerror})")
        yield group
