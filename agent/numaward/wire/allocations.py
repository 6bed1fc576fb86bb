"""Allocations, to protobuf and back. A listing leaves out their requests, so they come back as less than they were."""

from numaward.model.allocation import Allocation, HolderKind, ListedAllocation, Listing, Owner
from numaward.model.idset import IdSet
from numaward.state.published import AllocatorState
from numaward.v1 import agent_pb2 as pb
from numaward.wire.decisions import (
    decode_container,
    decode_ref,
    encode_container,
    encode_ids,
    encode_ref,
)
from numaward.wire.times import timestamp, unix_time_of

OWNERS = {Owner.KUBELET: pb.OWNER_KUBELET, Owner.AGENT: pb.OWNER_AGENT}
_HOLDERS = {
    HolderKind.CALLER: pb.HOLDER_KIND_CALLER,
    HolderKind.NRI: pb.HOLDER_KIND_NRI,
    HolderKind.PROCESS: pb.HOLDER_KIND_PROCESS,
}
_OWNERS_BACK = {number: owner for owner, number in OWNERS.items()}
_HOLDERS_BACK = {number: kind for kind, number in _HOLDERS.items()}


def encode_allocation(allocation: Allocation, enforced: bool = False) -> pb.Allocation:
    pod, holder = allocation.pod, allocation.holder
    return pb.Allocation(
        id=allocation.id,
        pod=encode_ref(pod) if pod else None,
        containers=map(encode_container, allocation.containers),
        holder=pb.Holder(kind=_HOLDERS[holder.kind], pid=holder.process.pid if holder.process else None),
        created_at=timestamp(allocation.created_at),
        expires_at=None if allocation.expires_at is None else timestamp(allocation.expires_at),
        enforced=enforced,
    )


def decode_allocation(message: pb.Allocation) -> ListedAllocation:
    return ListedAllocation(
        id=message.id,
        pod=decode_ref(message.pod) if message.HasField("pod") else None,
        containers=tuple(map(decode_container, message.containers)),
        holder=_HOLDERS_BACK.get(message.holder.kind),
        pid=message.holder.pid or None,
        created_at=unix_time_of(message.created_at),
        expires_at=unix_time_of(message.expires_at) if message.HasField("expires_at") else None,
        enforced=message.enforced,
    )


def decode_listing(message: pb.AllocationState) -> Listing:
    return Listing(
        revision=message.revision,
        owner=_OWNERS_BACK.get(message.owner),
        allocations=tuple(map(decode_allocation, message.allocations)),
        shared_cpus=IdSet.parse(message.shared_cpus) if message.HasField("shared_cpus") else None,
        ledger_problem=message.ledger_problem or None,
        warnings=tuple(message.warnings),
    )


def encode_listing(state: AllocatorState) -> pb.AllocationState:
    return pb.AllocationState(
        revision=state.revision,
        owner=OWNERS[state.owner],
        allocations=(encode_allocation(each, state.enforces(each)) for each in state.allocations),
        shared_cpus=encode_ids(state.shared_cpus),
        ledger_problem=state.ledger_problem,
        warnings=state.warnings,
    )
