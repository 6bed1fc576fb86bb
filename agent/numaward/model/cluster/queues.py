"""Kueue's objects. Amounts are counted as Kueue counts them: CPU in millicores, the rest in whole units."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from numaward.model.cluster.constraints import Labels, Requirement, Taint, Toleration
from numaward.model.pod import CPU
from numaward.model.quantity import Quantity

QUEUE_LABEL = "kueue.x-k8s.io/queue-name"

Pair = tuple[str, str]  # flavor, resource


def to_count(resource: str, size: Quantity) -> int:
    return size.milli if resource == CPU else size.units


def to_quantity(resource: str, count: int) -> Quantity:
    return Quantity(count) if resource == CPU else Quantity.of(count)


@dataclass(frozen=True)
class Quota:
    nominal: int
    borrowing_limit: int | None = None  # None is unlimited, which is not 0
    lending_limit: int | None = None


@dataclass(frozen=True)
class ResourceGroup:
    resources: tuple[str, ...]
    flavors: tuple[str, ...]  # in the order in which they are tried


@dataclass(frozen=True, eq=False)
class Cohort:
    name: str
    parent: str = ""
    quotas: Mapping[Pair, Quota] = field(default_factory=dict)
    weight: float = 1


@dataclass(frozen=True, eq=False)
class ClusterQueue(Cohort):
    """A leaf of the tree; `parent` is its cohort."""

    groups: tuple[ResourceGroup, ...] = ()
    namespaces: tuple[Requirement, ...] | None = None  # None matches no namespace, and () all
    strict_fifo: bool = False
    avoids_borrowing: bool = False  # whenCanBorrow: TryNextFlavor
    held: bool = False  # by its stopPolicy
    usage: Mapping[Pair, int] = field(default_factory=dict)  # already admitted


@dataclass(frozen=True)
class Flavor:
    labels: Labels
    taints: tuple[Taint, ...]
    tolerations: tuple[Toleration, ...]


@dataclass(frozen=True)
class LocalQueue:
    cluster_queue: str
    held: bool = False


@dataclass(frozen=True)
class Queues:
    cluster_queues: Mapping[str, ClusterQueue] = field(default_factory=dict)
    cohorts: Mapping[str, Cohort] = field(default_factory=dict)
    flavors: Mapping[str, Flavor] = field(default_factory=dict)
    local_queues: Mapping[tuple[str, str], LocalQueue] = field(default_factory=dict)  # by namespace and name
    priorities: Mapping[str, int] = field(default_factory=dict)  # WorkloadPriorityClasses
    fair_sharing: bool = False  # by Kueue's own Configuration
