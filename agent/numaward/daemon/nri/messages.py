"""The runtime's messages as model values, and a handler's answers as replies that cannot fail an operation."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from enum import IntEnum

from numaward.daemon.nri.gpus import named_gpus
from numaward.daemon.nri.proto import nri_pb2 as wire
from numaward.kubernetes.naming.cgroup_paths import parse_pod_path
from numaward.model.idset import IdSet
from numaward.model.pod import PodRef
from numaward.model.runtime import ContainerState, CpuUpdate, Creation, RuntimeContainer, RuntimePod, RuntimeResources

PLUGIN_SERVICE = "nri.pkg.api.v1alpha1.Plugin"
RUNTIME_SERVICE = "nri.pkg.api.v1alpha1.Runtime"


class Event(IntEnum):
    """The events that we subscribe to, by the names of their methods. Older runtimes reject any above 11."""

    RunPodSandbox = 1
    StopPodSandbox = 2
    RemovePodSandbox = 3
    CreateContainer = 4
    PostStartContainer = 7
    UpdateContainer = 8
    StopContainer = 10
    RemoveContainer = 11


EVENT_MASK = sum(1 << (event - 1) for event in Event)

_STATES = {1: ContainerState.CREATED, 2: ContainerState.PAUSED, 3: ContainerState.RUNNING, 4: ContainerState.STOPPED}
_NO_QUOTA = -1  # 0 would mean "as it is" in an update
_WHOLE_MANIFEST = "kubectl.kubernetes.io/last-applied-configuration"  # and so the environment too


def read_pod(pod: wire.Pod) -> RuntimePod:
    path = parse_pod_path(f"/{pod.linux.cgroup_parent}")
    return RuntimePod(
        id=pod.id,
        ref=PodRef(pod.namespace, pod.name, pod.uid),
        annotations=_read_annotations(pod.annotations),
        qos=path.qos if path else None,
        cgroup_parent=pod.linux.cgroup_parent,
        totals=read_resources(pod.linux.totals),
        runtime_handler=pod.runtime_handler,
    )


def read_container(container: wire.Container) -> RuntimeContainer:
    return RuntimeContainer(
        id=container.id,
        sandbox_id=container.sandbox_id,
        name=container.name,
        state=_STATES.get(container.state, ContainerState.UNKNOWN),
        annotations=_read_annotations(container.annotations),
        cgroups_path=container.linux.cgroups_path,
        resources=read_resources(container.linux.resources),
        gpus=named_gpus(container),
    )


def read_resources(resources: wire.Resources) -> RuntimeResources:
    cpu = resources.cpu
    return RuntimeResources(
        shares=cpu.shares.value or None,
        quota=cpu.quota.value or None,
        period=cpu.period.value or None,
        memory_limit=resources.memory.limit.value or None,
        cpus=IdSet.parse(cpu.cpus),
        mems=IdSet.parse(cpu.mems),
    )


def _read_annotations(annotations: Mapping[str, str]) -> dict[str, str]:
    return {key: annotations[key] for key in annotations if key != _WHOLE_MANIFEST}


def creation_reply(container_id: str, creation: Creation) -> bytes:
    reply = wire.CreateReply()
    if creation.adjustment:
        reply.adjustment.linux.resources.CopyFrom(_resources(creation.adjustment))
    # Listing the new container among the others would fail its creation.
    _add_updates(reply, (update for update in creation.updates if update.container_id != container_id))
    return reply.SerializeToString()


def updates_reply(updates: Iterable[CpuUpdate]) -> bytes:
    """Also the last reply to Synchronize."""
    reply = wire.UpdatesReply()
    _add_updates(reply, updates)
    return reply.SerializeToString()


def _add_updates(reply: wire.CreateReply | wire.UpdatesReply, updates: Iterable[CpuUpdate]) -> None:
    """Of two updates for one container the later is sent: the runtime would take them for a conflict."""
    encoded: dict[tuple[int, int, bool, int | None], bytes] = {}
    add = reply.updates.add
    for container_id, update in {update.container_id: update for update in updates}.items():
        change = (update.cpus.bits, update.mems.bits, update.lift_quota, update.quota)
        if change not in encoded:
            encoded[change] = wire.LinuxUpdate(resources=_resources(update)).SerializeToString()
        add(container_id=container_id, linux=encoded[change], ignore_failure=True)


def _resources(update: CpuUpdate) -> wire.Resources:
    quota = _NO_QUOTA if update.lift_quota else update.quota
    cpu = wire.Cpu(cpus=str(update.cpus), mems=str(update.mems), quota=wire.Number(value=quota) if quota else None)
    return wire.Resources(cpu=cpu)
