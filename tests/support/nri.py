"""A stand-in container runtime that speaks NRI on a socket of its own, and holds its plugin to the wire rules.

```python
with running_runtime() as runtime:  # with `root=FOLDER` it also keeps cgroup v2 files and log links there
    ...  # start a plugin on runtime.socket
    runtime.wait_synchronized()
    web = runtime.run("web")  # a BestEffort pod of one running container
    pod = runtime.run_pod("db", "Guaranteed", cpus=2)
    db = runtime.start(runtime.create(pod, "app", cpus=2))
    assert not db.cgroup.cpus & web.cgroup.cpus
```

As with the real one, operations go ahead unadjusted while no plugin is connected. Broken rules fail the block's end.
"""

import contextlib
import itertools
import os
import queue
import re
import shutil
import socket
import tempfile
import threading
import time
import uuid
from dataclasses import dataclass, field, replace
from pathlib import Path

from numaward.model.idset import EMPTY, IdSet
from tests.support.agent import PATIENCE, wait_until
from tests.support.nodes import container_id
from tests.support.nri_wire import READ_BUFFER, Dropped, Link, dig, pack, unpack

CREATED, RUNNING, STOPPED = 1, 3, 4
PERIOD = 100_000
EVENTS = {
    "RunPodSandbox": 1,
    "StopPodSandbox": 2,
    "RemovePodSandbox": 3,
    "CreateContainer": 4,
    "PostCreateContainer": 5,
    "StartContainer": 6,
    "PostStartContainer": 7,
    "UpdateContainer": 8,
    "PostUpdateContainer": 9,
    "StopContainer": 10,
    "RemoveContainer": 11,
}
WITH_REPLIES = {"CreateContainer", "UpdateContainer", "StopContainer"}
UNIMPLEMENTED = 12


class Refused(Exception):
    """The plugin failed the operation."""


@dataclass(frozen=True)
class Limits:
    """Empty `cpus` and `mems` mean the whole machine."""

    cpus: IdSet = EMPTY
    mems: IdSet = EMPTY
    quota: int | None = None
    shares: int | None = None
    memory: int | None = None

    @classmethod
    def of(cls, cpus, limit, memory):
        quota = round(limit * PERIOD) if limit else None
        return cls(quota=quota, shares=max(2, int(cpus * 1024)) if cpus is not None else None, memory=memory)

    @classmethod
    def read(cls, resources):
        cpu = dig(resources, 2)
        cpus, mems = (IdSet.parse(dig(cpu, number).decode()) for number in (6, 7))
        return cls(cpus, mems, dig(cpu, 2, 1, default=None), dig(cpu, 1, 1, default=None))

    def overlaid(self, change):
        return replace(self, **{name: value for name, value in vars(change).items() if value})

    def message(self):
        def optional(value):
            return None if value is None else {1: value}

        cpus = ",".join(map(str, self.cpus))  # not in the kernel's form: it comes back as some plugin sent it
        cpu = {1: optional(self.shares), 2: optional(self.quota), 3: {1: PERIOD}, 6: cpus, 7: str(self.mems)}
        return {1: {1: optional(self.memory)}, 2: cpu}


def entries(mapping):
    return [{1: key, 2: value} for key, value in mapping.items()]


@dataclass(eq=False)
class Pod:
    id: str
    name: str
    namespace: str
    uid: str
    qos: str
    totals: Limits
    annotations: dict
    runtime_handler: str = ""
    forgotten: bool = False  # containerd tells nothing of the end of a pod from before its restart

    @property
    def cgroup_parent(self):
        return f"/kubepods{'' if self.qos == 'Guaranteed' else '/' + self.qos.lower()}/pod{self.uid}"

    def message(self):
        names = {1: self.id, 2: self.name, 3: self.uid, 4: self.namespace, 5: entries({"app": self.name})}
        linux = {2: self.totals.message(), 3: self.cgroup_parent}
        return names | {6: entries(self.annotations), 7: self.runtime_handler, 8: linux, 9: 4242}


@dataclass(eq=False)
class Container:
    id: str
    pod: Pod
    name: str
    spec: Limits  # what the runtime has stored, and reports
    cgroup: Limits = field(default_factory=Limits)  # what is in force; a lifted quota is -1
    state: int = 0
    env: tuple = ()
    devices: tuple = ()
    cdi: tuple = ()
    annotations: dict = field(default_factory=dict)
    updates: int = 0  # how often a plugin has updated it since its creation

    @property
    def cgroups_path(self):
        return f"{self.pod.cgroup_parent}/{self.id}"

    def message(self):
        devices = [{1: path, 2: "c", 3: 195} for path in self.devices]
        linux = {2: devices, 3: self.spec.message(), 4: {1: -997}, 5: self.cgroups_path}
        names = {1: self.id, 2: self.pod.id, 3: self.name, 4: self.state, 6: entries(self.annotations)}
        return names | {7: ["sleep", "1d"], 8: list(self.env), 11: linux, 20: [{1: name} for name in self.cdi]}


class Runtime:
    def __init__(
        self,
        socket,
        root=None,
        *,
        per_event=False,  # call a method for each event, as NRI 0.12 does, and not StateChange
        lose_updates=False,  # store, but do not apply, updates to a container between `create` and `start`
        deadline=20.0,  # the real one's 2 s are too few for a busy test machine
        split=None,  # the most pods, and containers, in one part of Synchronize
        frame_size=READ_BUFFER,
    ):
        self.socket, self.root = socket, root
        self.per_event, self.lose_updates, self.deadline = per_event, lose_updates, deadline
        self.split, self.frame_size = split, frame_size
        self.pods, self.containers = {}, {}  # by id, until removed
        self.name = "stand-in"
        self.violations = []
        self.connections = self.synchronizations = 0
        self.link = None  # to the plugin, once it is synchronized
        self.mask = 0
        self.lock = threading.RLock()  # node-wide; while a test holds it, a plugin cannot synchronize
        self._serial = itertools.count()
        self._listener = self._acceptor = self._newest = None
        if root:
            self._write_cgroup("", Limits())
            (root / "sys/fs/cgroup/cgroup.controllers").write_text("cpuset cpu memory\n")

    def listen(self):
        self.socket.unlink(missing_ok=True)
        self._listener = socket.socket(socket.AF_UNIX)
        self._listener.bind(str(self.socket))
        self._listener.listen()
        self._acceptor = threading.Thread(target=self._accept, args=[self._listener], daemon=True)
        self._acceptor.start()

    def shut_down(self):
        """Containers keep running, and the socket's file stays and refuses connections."""
        if listener := self._listener:
            self._listener = None
            listener.shutdown(socket.SHUT_RDWR)
            while self._acceptor.is_alive():
                if self._newest:
                    self._newest.close()
                self._acceptor.join(0.05)
            listener.close()
        if self._newest:
            self._newest.close()
        self.link = None

    def restart(self):
        """Returns once the plugin is back."""
        self.shut_down()
        for pod in self.pods.values():
            pod.forgotten = True
        before = self.synchronizations
        self.listen()
        self.wait_synchronized(after=before)

    @property
    def connected(self):
        link = self.link
        return link is not None and not link.closed.is_set()

    def wait_synchronized(self, after=0):
        """Until a plugin is connected, and `synchronizations` is above `after`."""
        wait_until(lambda: self.violations or (self.synchronizations > after and self.connected))
        assert not self.violations

    def run(self, name, qos="BestEffort", cpus=0, *, namespace="shop", annotations=None, **container):
        """A pod with one running container, `app`, which is returned."""
        pod = self.run_pod(name, qos, cpus, namespace=namespace, annotations=annotations)
        return self.start(self.create(pod, "app", cpus, **container))

    def run_pod(self, name, qos="BestEffort", cpus=0, *, memory=1 << 30, namespace="shop", uid=None, **more):
        """`cpus` and `memory` are its totals. `more` is `annotations` and `runtime_handler`."""
        id = container_id(f"sandbox {next(self._serial)}")
        totals = Limits.of(cpus, cpus, memory) if qos == "Guaranteed" else Limits.of(cpus, None, None)
        annotations = more.pop("annotations", None) or {}
        pod = Pod(id, name, namespace, uid or str(uuid.UUID(id[:32])), qos, totals, annotations, **more)
        with self.lock:
            self._write_cgroup(pod.cgroup_parent, totals)
            self._write_cgroup(f"{pod.cgroup_parent}/{id}", Limits())  # the pause container's
            self._event("RunPodSandbox", pod)
            self.pods[id] = pod
        return pod

    def create(self, pod, name="app", cpus=0, *, limit=None, memory=None, cpuset="", **more):
        """In a Guaranteed pod, limits are filled in. `more` is `env`, `devices`, `cdi` and `annotations`."""
        if pod.qos == "Guaranteed":
            limit, memory = limit or cpus, memory or 1 << 30
        spec = replace(Limits.of(cpus, limit, memory), cpus=IdSet.parse(cpuset))
        container = Container(container_id(f"container {next(self._serial)}"), pod, name, spec, **more)
        with self.lock:
            try:
                reply = self._event("CreateContainer", pod, container)
            except Refused:
                self._event("StopContainer", pod, container)
                self._event("RemoveContainer", pod, container)
                raise
            container.spec = container.cgroup = spec.overlaid(Limits.read(dig(reply, 1, 6, 2)))
            container.state = CREATED
            self._apply(unpack(reply)[2], creating=container.id)
            self.containers[container.id] = container
            self._event("PostCreateContainer", pod, container)
        return container

    def start(self, container, told=True):
        with self.lock:
            self._event("StartContainer", container.pod, container)
            container.state = RUNNING
            self._write_cgroup(container.cgroups_path, container.cgroup)
            if self.root:
                pod, link = container.pod, self._log_link(container)
                link.parent.mkdir(parents=True, exist_ok=True)
                link.symlink_to(f"/var/log/pods/{pod.namespace}_{pod.name}_{pod.uid}/{container.name}/0.log")
            if told:
                self._event("PostStartContainer", container.pod, container)
        return container

    def update(self, container, cpus=None, *, limit=None, memory=None):
        """A resize. Like the kubelet's, it brings the container's own quota back, even if only memory changes."""
        with self.lock:
            if container.pod.qos == "Guaranteed":
                limit = limit or cpus or container.spec.shares / 1024
            wanted = Limits.of(cpus, limit, memory)
            reply = self._event("UpdateContainer", container.pod, container, wanted)
            self._change(container, wanted)
            self._apply(unpack(reply)[1])
            self._event("PostUpdateContainer", container.pod, container)

    def stop(self, container, told=True):
        """Also stands for an exit. As with containerd, the pod has only its id, and the state is not yet stopped."""
        with self.lock:
            reply = self._event("StopContainer", None, container) if told else b""
            container.state = STOPPED
            self._remove_cgroup(container.cgroups_path)
            self._apply(unpack(reply)[1])

    def remove(self, container):
        with self.lock:
            if container.state != STOPPED:
                self.stop(container)
            del self.containers[container.id]
            if self.root:
                self._log_link(container).unlink(missing_ok=True)
            self._event("RemoveContainer", container.pod, container)

    def stop_pod(self, pod):
        """It stays in Synchronize until it is removed."""
        with self.lock:
            for container in self.live():
                if container.pod is pod:
                    self.stop(container)
            self._remove_cgroup(f"{pod.cgroup_parent}/{pod.id}")
            if not pod.forgotten:
                self._event("StopPodSandbox", pod)

    def remove_pod(self, pod):
        with self.lock:
            self.stop_pod(pod)
            for container in [each for each in self.containers.values() if each.pod is pod]:
                self.remove(container)
            del self.pods[pod.id]
            if all(other.uid != pod.uid for other in self.pods.values()):
                self._remove_cgroup(pod.cgroup_parent)
            if not pod.forgotten:
                self._event("RemovePodSandbox", pod)

    def live(self):
        return [container for container in self.containers.values() if container.state != STOPPED]

    def disturb(self, container, cpus, **changes):
        """Someone else writes its cgroup, and the runtime does not know."""
        with self.lock:
            container.cgroup = replace(container.cgroup, cpus=IdSet.parse(cpus), **changes)
            self._write_cgroup(container.cgroups_path, container.cgroup)

    def _accept(self, listener):
        with contextlib.suppress(OSError):
            while True:
                link = Link(listener.accept()[0], self.violations, self.frame_size)
                if earlier := self._newest:
                    if not earlier.closed.wait(self.deadline):
                        self.violations.append("two connections at once, whose changes would conflict")
                    earlier.close()
                self._newest = link
                self.connections += 1
                with contextlib.suppress(Dropped):
                    self._synchronize(link, self._configure(link))

    def _configure(self, link):
        try:
            if not (registration := link.registrations.get(timeout=PATIENCE)):
                raise Dropped
        except queue.Empty:
            raise link.violated("RegisterPlugin never came") from None
        stream, plugin = registration
        if not re.fullmatch(rb"[A-Za-z0-9_.+-]+ [0-9]{2}", dig(plugin, 1) + b" " + dig(plugin, 2)):
            raise link.violated("a plugin's name or index is not valid")
        # The reply to RegisterPlugin is held back until Configure is answered, which is the worst order.
        code, _, reply = link.call("Configure", {2: self.name, 3: "1.0", 4: 5000, 5: 2000}, self.deadline)
        mask = dig(reply, 2, default=0)
        if code or not mask or mask & ~0x7FF:
            raise link.violated(f"Configure was answered with code {code} and mask {mask:#x}")
        link.send(2, stream, 2, b"")
        return mask

    def _synchronize(self, link, mask):
        with self.lock:
            pods = [pack(pod.message()) for pod in self.pods.values()]
            containers = [pack(container.message()) for container in self.live()]
            count = max(len(pods), len(containers), 1)
            step, until = self.split or count, time.monotonic() + self.deadline
            for at in range(0, count, step):
                more = at + step < count
                part = {1: pods[at : at + step], 2: containers[at : at + step], 3: more or None}
                code, _, reply = link.call("Synchronize", part, until - time.monotonic())
                if code or bool(dig(reply, 2)) != more or (more and dig(reply, 1)):
                    raise link.violated("a part of Synchronize was answered wrongly")
            self._apply(unpack(reply)[1])
            self.link, self.mask = link, mask
            self.synchronizations += 1

    def _event(self, name, pod, container=None, wanted=None):
        link = self.link
        if not link or not self.mask >> (EVENTS[name] - 1) & 1:
            return b""
        about = [pod.message() if pod else {1: container.pod.id}, container and container.message()]
        try:
            code, message, reply = UNIMPLEMENTED, "", b""
            if self.per_event or name in WITH_REPLIES:
                request = {1: about[0], 2: about[1], 3: wanted and wanted.message()}
                code, message, reply = link.call(name, request, self.deadline)
            if code == UNIMPLEMENTED and name not in WITH_REPLIES:
                request = {1: EVENTS[name], 2: about[0], 3: about[1]}
                code, message, reply = link.call("StateChange", request, self.deadline)
        except Dropped:
            return b""
        if code and name == "CreateContainer":
            raise Refused(message)
        if code:
            self.violations.append(f"{name} was failed: {message}")
        return reply

    def _apply(self, updates, creating=None):
        changes, seen = {}, {creating}
        for update in map(unpack, updates):
            id, linux = update[1][0].decode(), b"".join(update[2])
            if id in seen:
                self.violations.append("an update names the container that is being created, or one named before")
            seen.add(id)
            if linux not in changes:
                changes[linux] = Limits.read(dig(linux, 1))
            if (container := self.containers.get(id)) and container.state != STOPPED:
                container.updates += 1
                self._change(container, changes[linux])

    def _change(self, container, change):
        container.spec = container.spec.overlaid(change)
        if container.state == RUNNING or not self.lose_updates:
            container.cgroup = container.cgroup.overlaid(change)
        if container.state == RUNNING:
            files = {"cpuset.cpus": change.cpus, "cpuset.mems": change.mems, "cpu.max": change.quota}
            self._write_cgroup(container.cgroups_path, container.cgroup, [name for name in files if files[name]])

    def _log_link(self, container):
        pod = container.pod
        return self.root / f"var/log/containers/{pod.name}_{pod.namespace}_{container.name}-{container.id}.log"

    def _write_cgroup(self, path, limits, only=None):
        if not self.root:
            return
        folder = self.root / f"sys/fs/cgroup{path}"
        quota = limits.quota if (limits.quota or 0) > 0 else "max"
        files = {"cpu.max": f"{quota} {PERIOD}", "cpuset.cpus": limits.cpus, "cpuset.mems": limits.mems}
        files = {name: content for name, content in files.items() if only is None or name in only}
        for name, kind in (("cpuset.cpus", "cpu"), ("cpuset.mems", "node")):
            if name in files:
                files[f"{name}.effective"] = files[name] or self._online(kind)
        if only is None and path and not folder.parent.exists():
            self._write_cgroup(path.rpartition("/")[0], Limits())
        if only is None and not (folder / "cpu.stat").exists():
            folder.mkdir(parents=True, exist_ok=True)
            files |= {"cgroup.procs": 7, "cpu.stat": "usage_usec 1000\nnr_periods 0\nnr_throttled 0\nthrottled_usec 0"}
        for name, content in files.items():
            # In place and never empty, as a kernel's file is to a reader that keeps it open.
            descriptor = os.open(f"{folder}/{name}", os.O_WRONLY | os.O_CREAT, 0o644)
            text = f"{content}\n".encode()
            os.write(descriptor, text.ljust(os.fstat(descriptor).st_size))
            os.ftruncate(descriptor, len(text))
            os.close(descriptor)

    def _online(self, kind):
        file = self.root / f"sys/devices/system/{kind}/online"
        return file.read_text().strip() if file.exists() else ""

    def _remove_cgroup(self, path):
        if self.root:
            shutil.rmtree(self.root / f"sys/fs/cgroup{path}", ignore_errors=True)


@contextlib.contextmanager
def running_runtime(root=None, *, listening=True, **options):
    """Its folder is not pytest's, whose paths can be too long for a socket."""
    with tempfile.TemporaryDirectory(prefix="nri-") as folder:
        runtime = Runtime(Path(folder) / "nri.sock", root, **options)
        try:
            if listening:
                runtime.listen()
            yield runtime
        finally:
            runtime.shut_down()
        assert not runtime.violations
