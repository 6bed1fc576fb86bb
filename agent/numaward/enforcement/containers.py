"""The record that enforcement keeps of each container, and how many exclusive CPUs the container should have.

NRI carries no pod spec, so requests are read back from CPU shares, which the kubelet's `MilliCPUToShares` makes.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from enum import Enum, StrEnum, auto

from numaward.model.idset import EMPTY, IdSet
from numaward.model.pod import Qos, opts_out_of_pinning
from numaward.model.runtime import RuntimeContainer, RuntimePod, RuntimeResources
from numaward.model.samples import ContainerKey

_SHARES_PER_CPU = 1024
_MIN_SHARES = 2  # what a container without a request gets, such as the ephemeral one of `kubectl debug`
MAX_SHARES = 256 * _SHARES_PER_CPU
_DEFAULT_PERIOD = 100_000


class Phase(Enum):
    """Where a container is in its life. `tracker` has the transitions."""

    CREATED = auto()
    STARTED = auto()
    STOPPED = auto()
    REPLACED = auto()


class Obstacle(StrEnum):
    """Why a container lacks the exclusive CPUs that it should have. The values are a metric's labels."""

    NO_ROOM = "no_room"
    GPU_UNKNOWN = "gpu_unknown"
    LEGACY_GPU = "legacy_gpu"
    SIZE_UNKNOWN = "size_unknown"
    AGENT_FAULT = "agent_fault"


@dataclass(frozen=True)
class Unaligned:
    obstacle: Obstacle
    message: str
    free_cpus: IdSet = EMPTY  # at the time, so that NO_ROOM is tried again only once others are free


@dataclass(frozen=True, slots=True)
class TrackedContainer:
    pod: RuntimePod  # with totals that follow resizes, which the runtime's do not
    container: RuntimeContainer
    phase: Phase = Phase.CREATED
    pin: IdSet = EMPTY  # its exclusive CPUs; empty in the shared pool
    mems: IdSet = EMPTY  # empty: its memory nodes are not ours to set
    unaligned: Unaligned | None = None
    foreign: bool = False  # something else set its cpuset, so it is left alone
    needs_resend: bool = False  # its cgroup may not have what was last decided for it

    @property
    def id(self) -> str:
        return self.container.id

    @property
    def key(self) -> ContainerKey:
        return self.pod.ref.namespace, self.pod.ref.name, self.container.name

    @property
    def slot(self) -> tuple[str, str]:
        """The pod's UID and the container's name, which it shares with the containers that replace it."""
        return self.pod.ref.uid, self.container.name

    @property
    def active(self) -> bool:
        return self.phase is Phase.STARTED or self.phase is Phase.CREATED

    @property
    def updatable(self) -> bool:
        return not (self.foreign or self.container.gpus.legacy_hook)

    @property
    def in_pinnable_pod(self) -> bool:
        return self.pod.qos is Qos.GUARANTEED and not opts_out_of_pinning(self.pod.annotations) and not self.foreign

    @property
    def request(self) -> int:
        """Its CPU request, in millicores."""
        return millicores(self.container.resources)

    @property
    def may_burst(self) -> bool:
        """Whether its limit exceeds its request, as pod-level resources allow even in a Guaranteed pod."""
        return (limit_millicores(self.container.resources) or 0) > self.request

    @property
    def exclusive_count(self) -> int:
        """How many CPUs it should have to itself."""
        cpus, fraction = divmod(self.request, 1000)
        return cpus if self.in_pinnable_pod and not fraction and not self.may_burst else 0

    @property
    def unpinned_quota(self) -> int | None:
        """The CFS quota that it has without a pin. None where no pin can have lifted one."""
        resources, totals = self.container.resources, self.pod.totals
        if self.pod.qos is not Qos.GUARANTEED or not resources.quota:
            return None
        if resources.quota > 0:
            return resources.quota
        kubelet_sets_quotas = (totals.quota or 0) > 0 or not totals.shares
        return quota_for(self.request, resources) if kubelet_sets_quotas else None

    def with_resources(self, resources: RuntimeResources) -> TrackedContainer:
        return replace(self, container=replace(self.container, resources=resources))

    def with_pod_total(self, request: int) -> TrackedContainer:
        return replace(self, pod=replace(self.pod, totals=with_request(self.pod.totals, request)))

    def __str__(self) -> str:
        return f"{self.container.name} of {self.pod.ref}"


def millicores(resources: RuntimeResources) -> int:
    """The CPU request. Shares stop at 256 CPUs; past that the limit tells, since only Guaranteed pods matter."""
    shares = resources.shares or 0
    request = -(-shares * 1000 // _SHARES_PER_CPU) if shares > _MIN_SHARES else 0
    return max(request, limit_millicores(resources) or 0) if shares == MAX_SHARES else request


def limit_millicores(resources: RuntimeResources) -> int | None:
    quota = resources.quota or 0
    return round(quota * 1000 / (resources.period or _DEFAULT_PERIOD)) if quota > 0 else None


def size_is_unknown(resources: RuntimeResources) -> bool:
    """Whether the request may be anything from 256 CPUs up: the shares are at their cap, and there is no quota."""
    return resources.shares == MAX_SHARES and not limit_millicores(resources)


def quota_for(limit: int, resources: RuntimeResources) -> int:
    """The CFS quota for a limit in millicores, at the period of `resources`."""
    return limit * (resources.period or _DEFAULT_PERIOD) // 1000


def with_request(resources: RuntimeResources, request: int) -> RuntimeResources:
    """The resources with another CPU request, in millicores. A quota follows it, as in a Guaranteed pod."""
    quota = quota_for(request, resources) if limit_millicores(resources) else resources.quota
    return replace(resources, shares=request * _SHARES_PER_CPU // 1000, quota=quota)
