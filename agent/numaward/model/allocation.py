"""Who hands out a node's CPUs, what a caller asks the agent for, and what the agent then holds for it."""

from dataclasses import dataclass
from enum import StrEnum

from numaward.model.decision import ContainerPlacement, PlacedPod
from numaward.model.idset import IdSet
from numaward.model.pod import Pod, PodRef


class Owner(StrEnum):
    KUBELET = "kubelet"
    AGENT = "agent"


class HolderKind(StrEnum):
    CALLER = "caller"
    NRI = "nri"
    PROCESS = "process"


@dataclass(frozen=True)
class ProcessId:
    """One process for all time: pids are reused, and start times repeat from boot to boot."""

    boot_id: str
    pid: int
    start_time: int  # clock ticks since boot, as in /proc/PID/stat


@dataclass(frozen=True)
class Holder:
    kind: HolderKind = HolderKind.CALLER
    process: ProcessId | None = None  # with the kind PROCESS, and only then


CALLER = Holder()
NRI = Holder(HolderKind.NRI)


@dataclass(frozen=True)
class AllocationRequest:
    pod: Pod
    names_pod: bool = True  # False: `pod.ref` means nothing, and every such request is a new one
    ttl: float | None = None  # seconds
    dry_run: bool = False
    holder: Holder = CALLER
    running: tuple[Pod, ...] | None = None  # for a dry run: the node's pods, whose requests the OutOf checks add up


@dataclass(frozen=True)
class Allocation:
    id: str
    pod: PodRef | None
    request: Pod  # its `ref` is the allocation's key in placement; `pod` is the one to show
    containers: tuple[ContainerPlacement, ...]
    holder: Holder
    created_at: float  # Unix time
    expires_at: float | None = None  # Unix time; None without a ttl, and once its containers have been seen
    seen: bool = False  # containers of its pod have run
    ttl: float | None = None  # seconds by which a retry renews it
    awaited: frozenset[str] = frozenset()  # under NRI: containers allocated beforehand that have not yet been created

    @property
    def placed(self) -> PlacedPod:
        return PlacedPod(self.request.ref, self.containers, self.request.effective_request)


def same_pod(one: PodRef, other: PodRef) -> bool:
    """Whether both are one pod: by UID where both have one, since a name can be used again; else by name."""
    if one.uid and other.uid:
        return one.uid == other.uid
    return bool(one.name) and (one.namespace, one.name) == (other.namespace, other.name)


@dataclass(frozen=True)
class ListedAllocation:
    """An allocation as a client sees it, without its request."""

    id: str
    pod: PodRef | None
    containers: tuple[ContainerPlacement, ...]
    holder: HolderKind | None  # None: a kind that only a newer agent knows
    pid: int | None
    created_at: float  # Unix time
    expires_at: float | None
    enforced: bool = False


@dataclass(frozen=True)
class Listing:
    revision: int
    owner: Owner | None
    allocations: tuple[ListedAllocation, ...]
    shared_cpus: IdSet | None
    ledger_problem: str | None
    warnings: tuple[str, ...]
