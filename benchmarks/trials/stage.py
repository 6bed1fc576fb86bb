"""Pods without a cluster: real cgroups laid out as the kubelet would, and a root whose log links name them."""

from __future__ import annotations

import json
import os
import re
import shlex
import signal
import subprocess
import sys
import tempfile
import time
import uuid
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from numaward.host.cgroup.cpu import parse_cpu_stat
from numaward.host.root import DirectoryRoot
from numaward.model.cgroups import CGROUP_TOP, CgroupMounts
from numaward.model.idset import IdSet
from numaward.model.kubelet import CPU_CHECKPOINT, FOLDER
from numaward.model.samples import Throttling

NAMESPACE = "trial"
PERIOD_US = 100_000
RESERVED_CPU = 0
_EXIT_SECONDS = 10
_MOST_SHARES = 262_144
_ADVANTAGE = 256  # in CPUs requested, over whatever else runs on the machine


@dataclass(frozen=True)
class Pod:
    server: str  # the options of server.c
    limit: float | None = None
    pod_limit: float | None = None  # by default the container's, as the kubelet sets it
    outer_limit: float | None = None  # on a cgroup above the pod
    request: float = 1
    cpus: str | None = None
    guaranteed: bool = False
    affinity: str | None = None
    assigned: str | None = None  # what the kubelet's checkpoint gives it
    isolated: bool = False  # its CPUs are a partition that the kernel does not balance
    mems: str | None = None
    memory_mib: int | None = None
    outer_memory_mib: int | None = None
    env: tuple[str, ...] = ()
    daemon: bool = False  # a service of the node, and no pod

    def __str__(self) -> str:
        settings = (f"{name}={value}" for name, value in vars(self).items() if value and name != "server")
        return " ".join((self.server, *settings))


@dataclass(frozen=True)
class Setup:
    pods: Mapping[str, Pod]  # by name; the last starts first
    settings: Mapping[str, str] = field(default_factory=dict)  # of the whole node, by file
    static: bool = False  # the root holds the configuration and the checkpoint of a kubelet that pins


class Cgroup:
    """One cgroup in every controller that diagnosis reads, on v1 or v2."""

    def __init__(self, mounts: CgroupMounts, path: str, cleanup: ExitStack) -> None:
        self.path, self._mounts, self._cleanup = path, mounts, cleanup
        controllers = (mounts.cpu, mounts.cpuacct, mounts.cpuset, mounts.memory, mounts.pressure)
        self.folders = [Path(f"/{mount}{path}") for mount in dict.fromkeys(controllers) if mount]
        if mounts.version == 2:
            above = self.folders[0].parent
            huge = " +hugetlb" * ("hugetlb" in (above / "cgroup.controllers").read_text())
            (above / "cgroup.subtree_control").write_text(f"+cpu +cpuset +memory{huge}")
        for folder in self.folders:
            folder.mkdir()
            cleanup.callback(_remove, folder)
        if mounts.version == 1:  # no task can join an empty cpuset
            for name in ("cpuset.cpus", "cpuset.mems"):
                file = Path(f"/{mounts.cpuset}{path}/{name}")
                file.write_text((file.parent.parent / name).read_text())

    def child(self, name: str, cleanup: ExitStack | None = None) -> Cgroup:
        return Cgroup(self._mounts, f"{self.path}/{name}", cleanup or self._cleanup)

    def limit(self, cores: float | None) -> Cgroup:
        if cores:
            name = "cpu.max" if self._mounts.version == 2 else "cpu.cfs_quota_us"
            (self.folders[0] / name).write_text(str(round(cores * PERIOD_US)))
        return self

    def request(self, cores: float) -> Cgroup:
        shares = min(_MOST_SHARES, round(cores * 1024))
        name, value = (
            ("cpu.shares", shares) if self._mounts.version == 1 else ("cpu.weight", shares * 9999 // _MOST_SHARES + 1)
        )
        (self.folders[0] / name).write_text(str(value))
        return self

    def confine(self, cpus: str | None, mems: str | None = None) -> Cgroup:
        for name, value in (("cpus", cpus), ("mems", mems)):
            if value:
                Path(f"/{self._mounts.cpuset}{self.path}/cpuset.{name}").write_text(value)
        return self

    def limit_memory(self, mib: int | None) -> Cgroup:
        if mib:
            name = "memory.max" if self._mounts.version == 2 else "memory.limit_in_bytes"
            Path(f"/{self._mounts.memory}{self.path}/{name}").write_text(str(mib << 20))
        return self

    def isolate(self, cpus: str) -> None:
        """Takes the CPUs from the rest of the machine. Every cgroup on the way down has to hand them on."""
        folder = Path(f"/{self._mounts.cpuset}")
        for name in self.path.split("/")[1:]:
            folder /= name
            (folder / "cpuset.cpus.exclusive").write_text(cpus)
        partition = folder / "cpuset.cpus.partition"
        partition.write_text("isolated")
        self._cleanup.callback(partition.write_text, "member")
        if (state := partition.read_text().strip()) != "isolated":
            raise RuntimeError(f"{partition}: {state}")

    def throttling(self) -> Throttling:
        return parse_cpu_stat((self.folders[0] / "cpu.stat").read_text())[1]

    def used_seconds(self) -> float:
        if self._mounts.version == 1:
            return int(Path(f"/{self._mounts.cpuacct}{self.path}/cpuacct.usage").read_text()) / 1e9
        return (parse_cpu_stat((self.folders[0] / "cpu.stat").read_text())[0] or 0) / 1e9

    def start(self, command: list[str]) -> subprocess.Popen[str]:
        """The command joins before it starts, so that all of its threads and pages are counted here."""
        joins = (f"echo $$ > {shlex.quote(str(folder))}/cgroup.procs" for folder in self.folders)
        process = subprocess.Popen(_after(joins, command), stdout=subprocess.PIPE, text=True)
        self._cleanup.enter_context(process)
        self._cleanup.callback(process.kill)
        return process


@dataclass(frozen=True)
class Running:
    process: subprocess.Popen[str]
    container: Cgroup
    pod: Cgroup
    made_from: Pod
    uid: str
    cleanup: ExitStack


@dataclass(frozen=True)
class Disturbance:
    outside_cores: float  # kept busy by everything else on the machine
    steal_ratio: float


class Stage:
    def __init__(self, server: Path, top: Cgroup, root: Path, cleanup: ExitStack) -> None:
        self.root = root
        self._server, self._top = server, top
        self._observer = top.child("observer")
        self._restore = cleanup.enter_context(ExitStack())  # settings go back once the pods have gone
        self._cleanup = cleanup
        self._running: dict[str, Running] = {}
        self._settings: dict[str, str] = {}
        self._since = _machine_times()

    def show(self, setup: Setup) -> None:
        """Changes the stage to this. A pod that differs is recreated, and the others run on."""
        for name, running in list(self._running.items()):
            if setup.pods.get(name) != running.made_from:
                self._running.pop(name).cleanup.close()
        for file, value in setup.settings.items():
            if self._settings.get(file) != value:
                self._set(Path(file), value)
                self._settings[file] = value
        for name, pod in reversed(list(setup.pods.items())):
            if name not in self._running:
                self.run(name, pod)
        online = IdSet.parse(Path("/sys/devices/system/cpu/online").read_text().strip())
        pinned = IdSet.union(IdSet.parse(pod.cpus) for pod in setup.pods.values() if pod.guaranteed and pod.cpus)
        self._observer.confine(str(online - pinned))
        if setup.static:
            self._play_kubelet(online)

    def run(self, name: str, pod: Pod) -> Running:
        uid, container_id = str(uuid.uuid4()), uuid.uuid4().hex * 2
        cleanup = self._cleanup.enter_context(ExitStack())
        if pod.daemon:
            above = container = self._top.child(f"{name}.slice", cleanup)
        else:
            outer = self._top.child(f"of-{name}", cleanup).request(pod.request)
            pods = outer.limit(pod.outer_limit).limit_memory(pod.outer_memory_mib).child("kubepods")
            above = (pods if pod.guaranteed else pods.child("burstable")).child(f"pod{uid}")
            container = above.limit(pod.pod_limit or pod.limit).child(container_id)
            link = self.root / f"var/log/containers/{name}_{NAMESPACE}_app-{container_id}.log"
            link.symlink_to(f"/var/log/pods/{NAMESPACE}_{name}_{uid}/app/0.log")
            cleanup.callback(link.unlink)
        container.limit(pod.limit).limit_memory(pod.memory_mib).confine(pod.cpus, pod.mems)
        if pod.isolated and pod.cpus:
            container.isolate(pod.cpus)
        taskset = ["taskset", "--cpu-list", pod.affinity] if pod.affinity else []
        process = container.start(["env", *pod.env, *taskset, str(self._server), *pod.server.split()])
        if not (process.stdout and process.stdout.readline()):
            raise RuntimeError(f"the server did not start: {pod}")
        self._running[name] = Running(process, container, above, pod, uid, cleanup)
        return self._running[name]

    def ended(self) -> list[str]:
        """The pods whose server has gone. A finding that goes with its workload was not cured."""
        return [name for name, running in self._running.items() if running.process.poll() is not None]

    def _set(self, file: Path, value: str) -> None:
        former = file.read_text()
        chosen = re.search(r"\[(.+)\]", former)  # as in `always [madvise] never`
        self._restore.callback(file.write_text, chosen[1] if chosen else former)
        file.write_text(value)

    def _play_kubelet(self, online: IdSet) -> None:
        held = {each.uid: cpus for each in self._running.values() if (cpus := each.made_from.assigned)}
        checkpoint = {
            "policyName": "static",
            "defaultCpuSet": str(online - IdSet.union(map(IdSet.parse, held.values()))),
            "entries": {uid: {"app": cpus} for uid, cpus in held.items()},
        }
        config = {
            "apiVersion": "kubelet.config.k8s.io/v1beta1",
            "kind": "KubeletConfiguration",
            "cpuManagerPolicy": "static",
            "reservedSystemCPUs": str(RESERVED_CPU),
        }
        (self.root / FOLDER).mkdir(parents=True, exist_ok=True)
        (self.root / FOLDER / "config.yaml").write_text(json.dumps(config))
        (self.root / CPU_CHECKPOINT).write_text(json.dumps(checkpoint))

    def diagnose(self, name: str | None, own_caches: IdSet | None = None) -> list[dict[str, Any]]:
        """The real command's findings for a pod, or for all. It alone is shown an L3 for each CPU of `own_caches`."""
        target = f"{NAMESPACE}/{name}" if name else NAMESPACE
        command = [sys.executable, "-m", "numaward", "diagnose", target, "--root", str(self.root)]
        steps = []
        for cpu in own_caches or ():
            claim = self.root / f"cache-{cpu}"
            claim.write_text(f"{cpu}\n")
            real = f"/sys/devices/system/cpu/cpu{cpu}/cache/index3/shared_cpu_list"
            steps.append(shlex.join(["mount", "--no-mtab", "--bind", str(claim), real]))
        if steps:
            command = ["unshare", "--mount", *_after(steps, command)]
        return list(json.loads(self.observe([*command, "-o", "json"]))["findings"])

    def observe(self, command: list[str]) -> str:
        process = self._observer.start(command)
        output, _ = process.communicate()
        if process.returncode:
            raise subprocess.CalledProcessError(process.returncode, command)
        return output

    def disturbance(self) -> Disturbance:
        """Since the stage was set."""
        seconds, busy, stolen = (now - then for now, then in zip(_machine_times(), self._since, strict=True))
        outside = max(0, busy - self._top.used_seconds()) / seconds
        return Disturbance(round(outside, 2), round(stolen / seconds / (os.cpu_count() or 1), 3))


@contextmanager
def set_stage(server: Path) -> Iterator[Stage]:
    mounts = CgroupMounts.among(DirectoryRoot(Path("/")).names(CGROUP_TOP))
    if mounts is None or os.geteuid():
        sys.exit("The trials make cgroups: run them as root, on a kernel with the CPU controller.")
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the cgroups are removed
    with ExitStack() as cleanup:
        root = Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix="numaward-trial-")))
        (root / "var/log/containers").mkdir(parents=True)
        for name in ("sys", "proc"):
            (root / name).symlink_to(f"/{name}")
        yield Stage(server, Cgroup(mounts, f"/{root.name}", cleanup).request(_ADVANTAGE), root, cleanup)


def build_server(folder: Path) -> Path:
    source, program = Path(__file__).with_name("server.c"), folder / "server"
    subprocess.run(["gcc", "-O1", "-Wall", "-static", "-pthread", "-o", program, source], check=True)
    return program


def _remove(cgroup: Path) -> None:
    """A killed server's child may take a moment to follow it."""
    deadline = time.monotonic() + _EXIT_SECONDS
    while (cgroup / "cgroup.procs").read_text() and time.monotonic() < deadline:
        time.sleep(0.1)
    cgroup.rmdir()


def _after(steps: Iterable[str], command: list[str]) -> list[str]:
    return ["sh", "-c", " && ".join((*steps, 'exec "$@"')), "sh", *command]


def _machine_times() -> tuple[float, float, float]:
    """The clock, and the seconds that all CPUs together have been busy and stolen."""
    user, nice, system, _, _, irq, softirq, steal = map(int, Path("/proc/stat").read_text().split()[1:9])
    tick = os.sysconf("SC_CLK_TCK")
    return time.monotonic(), (user + nice + system + irq + softirq) / tick, steal / tick
