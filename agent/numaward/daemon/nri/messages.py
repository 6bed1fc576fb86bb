"""The runtime's messages as model values, and a handler's answers as replies that cannot fail an operation."""

from numaward.daemon.nri.gpus import named_gpus
from numaward.daemon.nri.proto import nri_pb2 as wire
from numaward.kubernetes.naming.cgroup_paths import parse_pod_path
from numaward.model.idset import IdSet
from numaward.model.pod import PIN_ANNOTATION, PodRef
from numaward.model.runtime import (
    Call,
    ContainerState,
    CpuUpdate,
    Reply,
    RuntimeContainer,
    RuntimeEvent,
    RuntimePod,
    RuntimeResources,
)

PLUGIN_SERVICE = "nri.pkg.api.v1alpha1.Plugin"
RUNTIME_SERVICE = "nri.pkg.api.v1alpha1.Runtime"


EVENT_MASK = sum(1 << (event - 1) for event in Call)

_STATES = {1: ContainerState.CREATED, 2: ContainerState.PAUSED, 3: ContainerState.RUNNING, 4: ContainerState.STOPPED}
_NO_QUOTA = -1  # 0 would mean "as it is" in an update


def read_pod(pod: wire.Pod) -> RuntimePod:
    path = parse_pod_path(f"/{pod.linux.cgroup_parent}")
    return RuntimePod(
        id=pod.id,
        ref=PodRef(pod.namespace, pod.name, pod.uid),
        # Other annotations can hold the whole manifest, and so the environment too.
        annotations={key: value for key, value in pod.annotations.items() if key == PIN_ANNOTATION},
        qos=path.qos if path else None,
        totals=read_resources(pod.linux.totals),
    )


def read_container(container: wire.Container) -> RuntimeContainer:
    return RuntimeContainer(
        id=container.id,
        sandbox_id=container.sandbox_id,
        name=container.name,
        state=_STATES.get(container.state, ContainerState.UNKNOWN),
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


def read_event(call: Call, event: wire.Event) -> RuntimeEvent:
    return RuntimeEvent(call, read_pod(event.pod), read_container(event.container), read_resources(event.wanted))


def encode_reply(reply: Reply, creating: str | None = None) -> bytes:
    """The payload of a reply. `creating` is the new container's id, in a reply to CreateContainer."""
    message = wire.UpdatesReply() if creating is None else wire.CreateReply()
    if reply.adjustment and isinstance(message, wire.CreateReply):
        message.adjustment.linux.resources.CopyFrom(_resources(reply.adjustment))
    # The runtime fails the operation if a container is listed twice, or if the new one is listed at all.
    latest = {update.container_id: update for update in reply.updates if update.container_id != creating}
    encoded: dict[object, bytes] = {}  # nearly all are the same pool
    for container_id, update in latest.items():
        if (change := update[1:]) not in encoded:
            encoded[change] = wire.LinuxUpdate(resources=_resources(update)).SerializeToString()
        message.updates.add(container_id=container_id, linux=encoded[change], ignore_failure=True)
    return message.SerializeToString()


def _resources(update: CpuUpdate) -> wire.Resources:
    quota = _NO_QUOTA if update.lift_quota else update.quota
    cpu = wire.Cpu(cpus=str(update.cpus), mems=str(update.mems), quota=wire.Number(value=quota) if quota else None)
    if update.shares:
        cpu.shares.value = update.shares
    return wire.Resources(cpu=cpu)
