"""Allocations, to protobuf and back. A listing leaves out their requests, so they come back as less than they were."""

from __future__ import annotations

from dataclasses import dataclass
from datetime import UTC, datetime

from google.protobuf.timestamp_pb2 import Timestamp

from numaward.model.allocation import Allocation, HolderKind, Owner
from numaward.model.decision import ContainerPlacement
from numaward.model.idset import IdSet
from numaward.model.pod import PodRef
from numaward.state.published import AllocatorState
from numaward.v1 import agent_pb2 as pb
from numaward.wire.decisions import (
    decode_container,
    decode_ref,
    encode_container,
    encode_ids,
    encode_ref,
)

OWNERS = {Owner.KUBELET: pb.OWNER_KUBELET, Owner.AGENT: pb.OWNER_AGENT}
_HOLDERS = {
    HolderKind.CALLER: pb.HOLDER_KIND_CALLER,
    HolderKind.NRI: pb.HOLDER_KIND_NRI,
    HolderKind.PROCESS: pb.HOLDER_KIND_PROCESS,
}
_OWNERS_BACK = {number: owner for owner, number in OWNERS.items()}
_HOLDERS_BACK = {number: kind for kind, number in _HOLDERS.items()}


@dataclass(frozen=True)
class ListedAllocation:
    id: str
    pod: PodRef | None
    containers: tuple[ContainerPlacement, ...]
    holder: HolderKind | None  # None: a kind that only a newer agent knows
    pid: int | None
    created_at: datetime
    expires_at: datetime | None
    enforced: bool = False


@dataclass(frozen=True)
class Listing:
    revision: int
    owner: Owner | None
    allocations: tuple[ListedAllocation, ...]
    shared_cpus: IdSet | None
    ledger_problem: str | None
    warnings: tuple[str, ...]


def encode_allocation(allocation: Allocation, enforced: bool = False) -> pb.Allocation:
    pod, holder = allocation.pod, allocation.holder
    return pb.Allocation(
        id=allocation.id,
        pod=encode_ref(pod) if pod else None,
        containers=map(encode_container, allocation.containers),
        holder=pb.Holder(kind=_HOLDERS[holder.kind], pid=holder.process.pid if holder.process else None),
        created_at=_timestamp(allocation.created_at),
        expires_at=None if allocation.expires_at is None else _timestamp(allocation.expires_at),
        enforced=enforced,
    )


def decode_allocation(message: pb.Allocation) -> ListedAllocation:
    return ListedAllocation(
        id=message.id,
        pod=decode_ref(message.pod) if message.HasField("pod") else None,
        containers=tuple(map(decode_container, message.containers)),
        holder=_HOLDERS_BACK.get(message.holder.kind),
        pid=message.holder.pid or None,
        created_at=message.created_at.ToDatetime(UTC),
        expires_at=message.expires_at.ToDatetime(UTC) if message.HasField("expires_at") else None,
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


def _timestamp(unix_time: float) -> Timestamp:
    stamp = Timestamp()
    stamp.FromMilliseconds(round(unix_time * 1000))
    return stamp


def encode_listing(state: AllocatorState) -> pb.AllocationState:
    return pb.AllocationState(
        revision=state.revision,
        owner=OWNERS[state.owner],
        allocations=(encode_allocation(each, state.enforces(each)) for each in state.allocations),
        shared_cpus=encode_ids(state.shared_cpus),
        ledger_problem=state.ledger_problem,
        warnings=state.warnings,
    )
