"""Decisions and hints, to protobuf and back."""

from itertools import zip_longest

from numaward.model.decision import (
    Cause,
    CauseCode,
    ContainerPlacement,
    Decision,
    MemoryBlock,
    PluginDevice,
    ResourceHints,
)
from numaward.model.gaps import Gap
from numaward.model.idset import IdSet
from numaward.model.pod import ContainerKind, PodRef
from numaward.v1 import agent_pb2 as pb

_KINDS = {
    ContainerKind.INIT: pb.CONTAINER_KIND_INIT,
    ContainerKind.SIDECAR: pb.CONTAINER_KIND_SIDECAR,
    ContainerKind.APP: pb.CONTAINER_KIND_APP,
}
_KINDS_BACK = {number: kind for kind, number in _KINDS.items()}


def encode_ids(ids: IdSet | None) -> str | None:
    return None if ids is None else str(ids)


def encode_ref(ref: PodRef) -> pb.PodReference:
    return pb.PodReference(namespace=ref.namespace, name=ref.name, uid=ref.uid or None)


def decode_ref(message: pb.PodReference) -> PodRef:
    return PodRef(message.namespace, message.name, message.uid)


def encode_decision(decision: Decision) -> pb.Decision:
    cause = decision.cause
    return pb.Decision(
        admitted=decision.admitted,
        reason=decision.reason,
        message=decision.message,
        cause=pb.Cause(code=cause.code, resource=cause.resource, container=cause.container) if cause else None,
        containers=map(encode_container, decision.containers),
        shared_cpus=str(decision.shared_cpus),
        allocation_id=decision.allocation_id,
        enforced=decision.enforced,
        unchecked=map(str, decision.unchecked),
        unchecked_codes=[gap.code for gap in decision.unchecked],
    )


def decode_decision(message: pb.Decision) -> Decision:
    gaps = zip_longest(message.unchecked, message.unchecked_codes, fillvalue="unknown")  # an older agent has no codes
    return Decision(
        admitted=message.admitted,
        reason=message.reason or None,
        message=message.message or None,
        cause=_decode_cause(message.cause),
        containers=tuple(map(decode_container, message.containers)),
        shared_cpus=IdSet.parse(message.shared_cpus),
        allocation_id=message.allocation_id or None,
        enforced=message.enforced,
        unchecked=tuple(Gap(code, sentence=sentence) for sentence, code in gaps),
    )


def encode_container(container: ContainerPlacement) -> pb.ContainerPlacement:
    return pb.ContainerPlacement(
        name=container.name,
        kind=_KINDS[container.kind],
        cpus=encode_ids(container.cpus),
        memory=[
            pb.MemoryBlock(resource=block.resource, size_bytes=block.size, numa_nodes=str(block.numa_nodes))
            for block in container.memory
        ],
        devices=[
            pb.AssignedDevice(resource=device.resource, id=device.id, numa_nodes=str(device.numa_nodes) or None)
            for device in container.devices
        ],
        numa_nodes=encode_ids(container.numa_nodes),
    )


def decode_container(message: pb.ContainerPlacement) -> ContainerPlacement:
    return ContainerPlacement(
        name=message.name,
        kind=_KINDS_BACK.get(message.kind, ContainerKind.APP),
        cpus=IdSet.parse(message.cpus) if message.HasField("cpus") else None,
        memory=tuple(
            MemoryBlock(each.resource, each.size_bytes, IdSet.parse(each.numa_nodes)) for each in message.memory
        ),
        devices=tuple(PluginDevice(each.resource, each.id, IdSet.parse(each.numa_nodes)) for each in message.devices),
        numa_nodes=IdSet.parse(message.numa_nodes) if message.HasField("numa_nodes") else None,
    )


def encode_hints(found: ResourceHints) -> pb.ResourceHints:
    return pb.ResourceHints(
        container=found.container,
        resource=found.resource,
        hints=[pb.Hint(numa_nodes=encode_ids(hint.numa_nodes), preferred=hint.preferred) for hint in found.hints],
        truncated=found.truncated,
    )


def _decode_cause(message: pb.Cause) -> Cause | None:
    try:
        return Cause(CauseCode(message.code), message.resource or None, message.container or None)
    except ValueError:  # there is none, or it is a newer agent's; the reason and the message still tell
        return None
