"""A live container as enforcement knows it, and whether it is one to pin. Pure."""

from __future__ import annotations

from dataclasses import dataclass
from enum import StrEnum

from numaward.model.idset import EMPTY, IdSet
from numaward.model.observation import ContainerKey
from numaward.model.pod import Qos
from numaward.model.runtime import SHARES_PER_CPU, RuntimeContainer, RuntimePod, RuntimeResources

OPT_OUT = "numaward/pin"

_DEFAULT_PERIOD = 100_000


class Obstacle(StrEnum):
    """Why a container that should have CPUs of its own has none. The values are a metric's labels."""

    NO_ROOM = "no_room"
    GPU_UNKNOWN = "gpu_unknown"
    LEGACY_GPU = "legacy_gpu"
    AGENT_FAULT = "agent_fault"


@dataclass(frozen=True)
class Unaligned:
    obstacle: Obstacle
    message: str


@dataclass(frozen=True, slots=True)
class Live:
    pod: RuntimePod
    container: RuntimeContainer
    pin: IdSet = EMPTY  # its exclusive CPUs; empty in the shared pool
    mems: IdSet = EMPTY  # empty: its memory nodes are not ours to set
    unaligned: Unaligned | None = None
    foreign: bool = False  # something else set its cpuset, so it is left alone
    familiar: bool = False  # known from an earlier connection, so `foreign` is no guess

    @property
    def key(self) -> ContainerKey:
        return self.pod.ref.namespace, self.pod.ref.name, self.container.name

    @property
    def slot(self) -> tuple[str, str]:
        """What it shares with the containers that replace it."""
        return self.pod.ref.uid, self.container.name

    @property
    def updatable(self) -> bool:
        return not (self.foreign or self.container.gpus.legacy_hook)

    @property
    def in_pinnable_pod(self) -> bool:
        opted_out = self.pod.annotations.get(OPT_OUT, "").strip().lower() == "false"
        return self.pod.qos is Qos.GUARANTEED and not opted_out and not self.foreign

    @property
    def deserved(self) -> int:
        """How many CPUs it should have to itself. Under pod-level resources, its limit can exceed its request."""
        resources = self.container.resources
        may_burst = (resources.quota or 0) > _quota_for_request(resources)
        return resources.whole_cpus if self.in_pinnable_pod and not may_burst else 0

    @property
    def own_quota(self) -> int | None:
        """What a container that may have been pinned has without its pin. A kubelet can be set to give no quotas."""
        resources, totals = self.container.resources, self.pod.totals
        if self.pod.qos is not Qos.GUARANTEED or not resources.quota:
            return None
        if resources.quota > 0:
            return resources.quota
        return _quota_for_request(resources) if (totals.quota or 0) > 0 or not totals.shares else None

    def __str__(self) -> str:
        return f"{self.container.name} of {self.pod.ref}"


def millicores(resources: RuntimeResources) -> int:
    return -(-(resources.shares or 0) * 1000 // SHARES_PER_CPU)


def _quota_for_request(resources: RuntimeResources) -> int:
    return millicores(resources) * (resources.period or _DEFAULT_PERIOD) // 1000
