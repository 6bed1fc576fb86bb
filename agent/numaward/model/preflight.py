"""A kubelet configuration that is about to be rolled out, and the verdict on it."""

from dataclasses import dataclass
from enum import StrEnum

from numaward.model.decision import Decision, PluginDevice
from numaward.model.explanation import PinFault
from numaward.model.gaps import Gap
from numaward.model.idset import IdSet
from numaward.model.kubelet import FOLDER
from numaward.model.machine import Machine
from numaward.model.pod import Pod, PodRef
from numaward.model.quantity import Quantity
from numaward.model.settings import CpuCheckpoint, KubeletSettings, MemoryCheckpoint


@dataclass(frozen=True)
class Concern:
    """A blocker or a warning."""

    code: str
    problem: str
    way_out: str


@dataclass(frozen=True)
class Proposal:
    settings: KubeletSettings
    fail_cgroup_v1: bool | None = None  # None: the default of the kubelet's version
    blockers: tuple[Concern, ...] = ()  # in how the files are written
    warnings: tuple[Concern, ...] = ()
    kubelet_version: str | None = None  # the one that will run, such as 1.35; None: the present one
    keeps_settings: bool = False  # no new configuration was given, so `settings` are the present ones
    unchecked: tuple[Gap, ...] = ()
    assumed_fields: tuple[str, ...] = ()  # of `settings`, where they are a patch over unknown ones
    clears_cpu_checkpoint: bool = False  # the distribution deletes it when the policy changes


@dataclass(frozen=True)
class PresentNode:
    """The node before the change. None is unknown."""

    machine: Machine
    devices: tuple[PluginDevice, ...] = ()
    cgroup_version: int | None = None
    has_kubelet: bool = False
    kubelet_version: str | None = None  # such as 1.34
    settings: KubeletSettings | None = None
    settings_have_defaults: bool = False  # the kubelet reported them, so what was written cannot be told from the rest
    cpu_checkpoint: CpuCheckpoint | None = None
    memory_checkpoint: MemoryCheckpoint | None = None
    malformed_checkpoints: tuple[str, ...] = ()  # their file names
    kubelet_folder: str = FOLDER  # its --root-dir


@dataclass(frozen=True)
class NodePods:
    pods: tuple[Pod, ...] = ()
    invalid: tuple[tuple[PodRef, str], ...] = ()  # those that the API server would refuse, and why
    node_name: str | None = None
    finished: tuple[Pod, ...] = ()  # without their containers
    visitors: tuple[Pod, ...] = ()  # of the pool's other nodes; each could be sent here, and is judged alone

    @property
    def with_finished(self) -> tuple[Pod, ...]:
        return self.pods + self.finished


class PodOutcome(StrEnum):
    """What becomes of a pod, the worst outcome first."""

    NEVER_ADMITTED = "never_admitted"
    ORDER_DEPENDENT = "order_dependent"
    UNPINNED_BY_SURPRISE = "unpinned_by_surprise"
    PINNED = "pinned"
    SHARED = "shared"


@dataclass(frozen=True)
class PodForecast:
    ref: PodRef
    outcome: PodOutcome
    exclusive_cpus: int = 0  # of its sidecars and apps, when it is admitted
    pin_faults: tuple[PinFault, ...] = ()  # why it is not pinned, or not wholly
    refusal: Decision | None = None
    failing_order: tuple[PodRef, ...] | None = None  # arrivals on the empty node, ending with this pod


@dataclass(frozen=True)
class OrderSearch:
    exhaustive: bool
    orders_tried: int | None  # None when all were covered


@dataclass(frozen=True)
class SharedPool:
    """The shared pool after the arrival order that admits the most pods."""

    cpus: IdSet
    reserved_cpus: IdSet  # those among them that the system has too
    requested: Quantity  # by the containers that run there


@dataclass(frozen=True)
class RolloutStep:
    summary: str
    commands: tuple[tuple[str, ...], ...] = ()  # each as its words, not yet quoted


@dataclass(frozen=True)
class Preflight:
    release: str  # the version of the kubelet whose rules were applied
    starts: bool
    blockers: tuple[Concern, ...]
    warnings: tuple[Concern, ...]
    unchecked: tuple[Gap, ...]
    pods: tuple[PodForecast, ...] = ()
    order_search: OrderSearch | None = None  # None where no pods were judged
    shared_pool: SharedPool | None = None  # None without the static policy, or where the settings are refused
    rollout: tuple[RolloutStep, ...] = ()  # empty while the configuration itself has a blocker
    upgrade_from: str | None = None  # the version that runs now, where it is known and another is rehearsed
