"""Answers the runtime: keeps the live containers, commits what the pure parts decide, and sends what has changed."""

from __future__ import annotations

import logging
import re
import secrets
import threading
import time
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

from numaward.daemon.allocator.allocator import Allocator
from numaward.daemon.enforcer.cgroups import container_folders, ended_pods, read_in_force, without_cgroup
from numaward.daemon.enforcer.settings import EnforcementSettings
from numaward.daemon.nri.handler import ContainerRefused
from numaward.enforcement.booking import Scene, book, booked_cpus, crowded_out, held_by_nri
from numaward.enforcement.containers import Live, Obstacle, Unaligned
from numaward.enforcement.gpus import kubelet_may_know_more
from numaward.enforcement.reconciling import as_live, hand_back, reconcile
from numaward.enforcement.targets import drifted, settled, shared_pool, spec_differs, target
from numaward.host.root import Root
from numaward.kubernetes.naming.cgroup_tree import read_cgroup_tree
from numaward.model.errors import FailedPrecondition
from numaward.model.idset import EMPTY, IdSet
from numaward.model.machine import Machine
from numaward.model.runtime import ContainerState, CpuUpdate, Creation, RuntimeContainer, RuntimePod, RuntimeResources
from numaward.state.published import AllocatorState

LEDGER_PATIENCE_SECONDS = 0.5
CGROUP_PATIENCE_SECONDS = 0.2
# While a plugin connects, containerd holds up all containers until those that are stopping have ended. So a change that
# a reply can carry waits for one, until the node has been quiet for this long.
QUIET_SECONDS = 60.0

_DEADLOCKS_ON_CONNECTING = re.compile(r"containerd v?1\.7\.(1[0-5]|[0-9])\b")

_Result = TypeVar("_Result")

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class View:
    """The enforcer at one moment, for the keeper."""

    acting: bool
    live: tuple[Live, ...] = ()
    pool: IdSet = EMPTY
    starting: frozenset[str] = frozenset()  # container ids
    doubtful: frozenset[str] = frozenset()  # updated while starting, or found drifted


class Enforcer:
    """An NRI `Handler`. A call changes nothing unless the last Synchronize was acted on, and nothing bars it since."""

    def __init__(
        self, root: Root, machine: Callable[[], Machine], allocator: Allocator, settings: EnforcementSettings
    ) -> None:
        self._root = root
        self._machine = machine
        self._allocator = allocator
        self._settings = settings
        self._lock = threading.Lock()
        self._synchronized = False
        self._unrecorded = False  # the ledger missed a change
        self._missed = False  # a container has started or stopped, and no call told of it
        self._online = self._pool = EMPTY
        self._live: dict[str, Live] = {}
        self._sandboxes: dict[str, str] = {}  # id -> pod UID
        self._starting: set[str] = set()
        self._doubtful: set[str] = set()
        self._stopped: set[str] = set()  # until removed: a brief container can stop before its start is told
        self._replaced: set[str] = set()  # until removed: their successors were created, and no stop was told
        self._inherited: dict[str, list[str]] = {}  # the cgroups of the pods that Synchronize found, by UID
        self._replied_at = 0.0  # of the last reply that could carry updates
        self.changes = 0  # grows whenever `view` may have
        self.pool_changes = 0  # grows whenever the shared containers may have been sent a pool

    def connected(self, runtime: str) -> None:
        log.info("connected to %s through NRI", runtime or "the runtime")
        if _DEADLOCKS_ON_CONNECTING.match(runtime):
            log.warning("%s can deadlock whenever a plugin connects; upgrade it to 1.7.16 or later", runtime)

    def disconnected(self) -> None:
        with self._lock:
            self._synchronized = False
            self.changes += 1

    def synchronize(self, pods: Sequence[RuntimePod], containers: Sequence[RuntimeContainer]) -> Sequence[CpuUpdate]:
        if self._allocator.state.enforcement_bar:
            return ()
        tree = read_cgroup_tree(self._root)
        in_force = read_in_force(self._root, tree, CGROUP_PATIENCE_SECONDS)
        existing = container_folders(tree)
        with self._lock:
            # containerd tells of an exit first, and stops listing the container later.
            self._stopped &= {each.id for each in containers}
            self._replaced &= {each.id for each in containers if each.state is ContainerState.CREATED}
            over = self._stopped | self._replaced
            containers = [each for each in containers if each.id not in over]
            scene = self._scene(as_live(pods, containers, self._live, existing))
            self._unrecorded = self._missed = False
            self._inherited = existing
            if self._settings.undo:
                live = self._amend(lambda state, fault: hand_back(state, scene))
            else:
                live = self._amend(lambda state, fault: reconcile(state, scene, existing, fault))
            self._live = {each.container.id: each for each in live}
            self._sandboxes = {pod.id: pod.ref.uid for pod in pods}
            self._starting = {each.container.id for each in live if each.container.state is ContainerState.CREATED}
            self._online, self._pool = scene.machine.online_cpus, self._wanted_pool()
            updates = []
            for each in live:
                wanted, found = target(each, self._pool), in_force.get(each.container.id)
                # The spec shows what was sent, even if that was lost. Only the cgroup can spare an update.
                unproven = drifted(wanted, found) if found else bool(each.container.resources.cpus)
                if each.updatable and (unproven or spec_differs(each, wanted, scene.machine)):
                    updates.append(wanted)
            self._doubtful = self._starting & {update.container_id for update in updates}
            self._synchronized, self._replied_at = True, time.monotonic()
            self.pool_changes += 1
            self.changes += 1
            return updates

    def run_pod(self, pod: RuntimePod) -> None:
        with self._lock:
            self._sandboxes = {key: uid for key, uid in self._sandboxes.items() if uid != pod.ref.uid}
            self._sandboxes[pod.id] = pod.ref.uid
            self._forget_pods({pod.ref.uid})  # what an earlier sandbox left

    def stop_pod(self, pod: RuntimePod) -> None:
        with self._lock:
            if uid := self._forget_sandbox(pod):
                self._release([uid])

    def remove_pod(self, pod: RuntimePod) -> None:
        """It can come long after the pod has a new sandbox."""
        with self._lock:
            if (uid := self._forget_sandbox(pod)) and uid not in self._sandboxes.values():
                self._release([uid])

    def create_container(self, pod: RuntimePod, container: RuntimeContainer) -> Creation:
        live = Live(pod, container, foreign=bool(container.resources.cpus))
        if live.deserved and kubelet_may_know_more(live, self._machine(), self._allocator.state):
            self._allocator.catch_up()
        with self._lock:
            self._forget_predecessors(live, self._live.values())
            if not self._acting or self._settings.undo:
                return Creation()
            live = self._place(live, bind_memory=self._settings.bind_memory)
            if live.in_pinnable_pod and (suspects := crowded_out(live, self._scene(self._live.values()))):
                self._missed |= bool(without_cgroup(self._root, suspects))
            if self._settings.refuse_unaligned and live.unaligned and live.unaligned.obstacle is Obstacle.NO_ROOM:
                log.warning("refused %s: %s", live, live.unaligned.message)
                raise ContainerRefused(f"numaward cannot align it on this node: {live.unaligned.message}")
            self._sandboxes[pod.id] = pod.ref.uid
            updates = self._updates(arriving=live)
            wanted = target(live, self._pool)
            if live.foreign or not (live.pin or self._pool != self._online):
                return Creation(updates=updates)
            resources = replace(container.resources, cpus=wanted.cpus)  # all that one with legacy GPUs will ever get
            self._live[container.id] = replace(live, container=replace(container, resources=resources))
            return Creation(wanted._replace(quota=None), updates)

    def post_start(self, pod: RuntimePod, container: RuntimeContainer) -> None:
        with self._lock:
            # One that was being created during Synchronize can be in neither that nor a CreateContainer.
            if not (self._settings.undo or container.id in self._live or container.id in self._stopped):
                self._missed = True
            self._start(container.id)

    def update_container(
        self, pod: RuntimePod, container: RuntimeContainer, wanted: RuntimeResources
    ) -> Sequence[CpuUpdate]:
        with self._lock:
            before = self._live.get(container.id)
            if not self._acting or not before or not before.updatable:
                return ()
            old = before.container.resources
            new = replace(old, **{name: value for name, value in vars(wanted).items() if value})
            # The kubelet sends a cpuset only under its static policy.
            live = replace(before, container=replace(before.container, resources=new), foreign=bool(wanted.cpus))
            if self._settings.undo:
                self._live[container.id] = live
                return ()
            if live.deserved != before.deserved:
                live = self._place(live)
            self._live[container.id] = live
            updates = self._updates()
            return [*updates, target(live, self._pool)] if live.updatable and (live.pin or before.pin) else updates

    def stop_container(self, pod: RuntimePod, container: RuntimeContainer) -> Sequence[CpuUpdate]:
        with self._lock:
            self._forget([container.id])
            self._stopped.add(container.id)
            return self._updates() if self._acting else ()

    def remove_container(self, pod: RuntimePod, container: RuntimeContainer) -> None:
        with self._lock:
            self._forget([container.id])
            self._stopped.discard(container.id)
            self._replaced.discard(container.id)

    # For the keeper's thread.

    def view(self) -> View:
        with self._lock:
            if not self._acting:
                return View(acting=False)
            sets = map(frozenset, (self._starting, self._doubtful))
            return View(True, tuple(self._live.values()), self._pool, *sets)

    @property
    def quiet(self) -> bool:
        return time.monotonic() >= self._replied_at + QUIET_SECONDS

    def outdated(self) -> bool:
        """Whether something has changed that no reply can carry, or that has waited long enough for one."""
        with self._lock:
            state = self._allocator.state
            if state.enforcement_bar:
                self._synchronized = False
                return False
            if not self._synchronized or self._missed or (self._unrecorded and not state.ledger_problem):
                return True
            return self._online != self._machine().online_cpus or (self.quiet and self._pool != self._wanted_pool())

    def doubt(self, container_ids: Collection[str]) -> None:
        """The next reply sends these their CPUs again."""
        with self._lock:
            self._doubtful |= self._live.keys() & container_ids
            self.changes += 1

    def confirm(self, container_ids: Collection[str], pool: IdSet) -> None:
        """Their cgroups were as they should be with that pool."""
        with self._lock:
            if pool == self._pool:
                self._doubtful.difference_update(container_ids)
                self.changes += 1

    def presume_started(self, container_ids: Iterable[str]) -> None:
        with self._lock:
            for key in container_ids:
                self._start(key)

    def sweep(self) -> None:
        """After its restart, containerd tells nothing of the end of any pod that it had before. The cgroups do."""
        with self._lock:
            inherited = dict(self._inherited)
        if ended := ended_pods(self._root, inherited):
            with self._lock:
                self._end_pods(ended & self._inherited.keys())

    # The rest runs with the lock held.

    @property
    def _acting(self) -> bool:
        if self._allocator.state.enforcement_bar:
            self._synchronized = False  # what happens meanwhile is not followed
        return self._synchronized

    def _scene(self, live: Collection[Live]) -> Scene:
        return Scene(self._machine(), live, time.time(), lambda: secrets.token_hex(8))

    def _amend(self, decide: Callable[[AllocatorState, Unaligned | None], tuple[AllocatorState, _Result]]) -> _Result:
        """Commit what is decided. If that fails, decide again knowing the fault, and commit nothing."""
        try:
            with self._allocator.amending(LEDGER_PATIENCE_SECONDS) as commit:
                before = self._allocator.state
                after, result = decide(before, None)
                old = {each.id: each for each in before.allocations}
                commit([each for each in after.allocations if old.pop(each.id, None) is not each], old)
                return result
        except FailedPrecondition as error:
            self._unrecorded = True
            return decide(self._allocator.state, Unaligned(Obstacle.AGENT_FAULT, str(error)))[1]

    def _place(self, live: Live, *, bind_memory: bool = False) -> Live:
        scene = self._scene(self._live.values())

        def decide(state: AllocatorState, fault: Unaligned | None) -> tuple[AllocatorState, IdSet | Unaligned]:
            if not fault:
                return book(state, scene, live)
            held = booked_cpus(state, live) & scene.machine.online_cpus
            return state, held if len(held) == live.deserved else fault if live.deserved else EMPTY

        outcome = self._amend(decide) if live.in_pinnable_pod or live.pin else EMPTY
        no_room = isinstance(outcome, Unaligned) and outcome.obstacle is Obstacle.NO_ROOM
        if no_room and (ended := ended_pods(self._root, self._inherited)):
            self._end_pods(ended)
            return self._place(live, bind_memory=bind_memory)
        return settled(live, outcome, scene.machine, bind_memory=bind_memory)

    def _wanted_pool(self) -> IdSet:
        if self._settings.undo:
            return self._machine().online_cpus
        return shared_pool(self._allocator.state, self._machine(), self._live.values())

    def _updates(self, arriving: Live | None = None) -> list[CpuUpdate]:
        """For the shared containers if the pool has changed, and for those that may have lost an update."""
        others = list(self._live.items())
        if arriving:
            self._live[arriving.container.id] = arriving
            self._starting.add(arriving.container.id)
        self.changes += 1
        before, pool = self._pool, self._wanted_pool()
        updates = {}
        if pool != before:
            self.pool_changes += 1
            updates = {key: CpuUpdate(key, pool) for key, each in others if not each.pin.bits and each.updatable}
        for key in self._doubtful - self._starting:
            if self._live[key].updatable:
                updates[key] = target(self._live[key], pool)
        self._pool, self._replied_at = pool, time.monotonic()
        self._doubtful = self._starting & (self._doubtful | updates.keys())
        return list(updates.values())

    def _forget(self, container_ids: Iterable[str]) -> None:
        for key in container_ids:
            self._live.pop(key, None)
            self._starting.discard(key)
            self._doubtful.discard(key)
        self.changes += 1

    def _forget_sandbox(self, pod: RuntimePod) -> str | None:
        self._forget([key for key, each in self._live.items() if each.pod.id == pod.id])
        return self._sandboxes.pop(pod.id, None)

    def _start(self, container_id: str) -> None:
        self._starting.discard(container_id)
        if started := self._live.get(container_id):
            self._forget_predecessors(started, [self._live[key] for key in self._starting])
        self.changes += 1

    def _forget_predecessors(self, live: Live, others: Iterable[Live]) -> None:
        """The kubelet makes a container anew only once the last has ended, which goes untold if its start failed."""
        slot = live.slot
        earlier = [each.container.id for each in others if each.slot == slot]
        self._forget(earlier)
        self._replaced.update(earlier)

    def _forget_pods(self, uids: Collection[str]) -> None:
        self._forget([key for key, each in self._live.items() if each.pod.ref.uid in uids])
        for uid in uids:
            self._inherited.pop(uid, None)

    def _end_pods(self, uids: Collection[str]) -> None:
        self._forget_pods(uids)
        self._release(uids)

    def _release(self, uids: Collection[str]) -> None:
        gone = set(uids) - {each.pod.ref.uid for each in self._live.values()}
        self.changes += 1
        if self._acting and (ending := [key for key, uid in held_by_nri(self._allocator.state).items() if uid in gone]):
            self._amend(lambda state, fault: (state.without(ending), None))
