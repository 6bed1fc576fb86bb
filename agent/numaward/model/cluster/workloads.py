"""What `plan` is given: workloads as written, and the objects that decide their fate."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from numaward.model.cluster.constraints import Constraints, Labels
from numaward.model.cluster.queues import Queues
from numaward.model.pod import Amounts, Pod


@dataclass(frozen=True, eq=False)
class Workload:
    """A pod and its replicas. It is compared by identity, since two Jobs with one generateName are two Jobs."""

    kind: str
    pod: Pod  # as written, under the workload's name
    replicas: int | None = 1  # None: one on each node
    labels: Labels = field(default_factory=dict)  # the workload's own
    annotations: Labels = field(default_factory=dict)  # its pods'
    constraints: Constraints = field(default_factory=Constraints)
    anti_affinity: bool = False  # required pod anti-affinity
    priority_class: str = ""
    priority: int | None = None  # where the API server has already filled it in
    runtime_class: str = ""
    started: bool = False  # it was read back from a cluster in which it already runs
    unmodelled: tuple[str, ...] = ()  # what it uses that the plan leaves out
    assumptions: tuple[str, ...] = ()  # how it was read


@dataclass(frozen=True)
class LimitRangeItem:
    """One item of a LimitRange, with the item's own defaults filled in."""

    limit_range: str
    per_pod: bool  # else for each container
    minimum: Amounts
    maximum: Amounts
    default_limit: Amounts
    default_request: Amounts
    max_ratio: Amounts


@dataclass(frozen=True)
class RuntimeClass:
    overhead: Amounts
    constraints: Constraints


@dataclass(frozen=True)
class Manifests:
    workloads: tuple[Workload, ...]  # oldest first
    bounds: Mapping[str, tuple[LimitRangeItem, ...]] = field(
        default_factory=dict
    )  # by namespace, in the order of names
    runtime_classes: Mapping[str, RuntimeClass] = field(default_factory=dict)
    priorities: Mapping[str, int] = field(default_factory=dict)  # by class; "" is the global default
    namespace_labels: Mapping[str, Labels] = field(default_factory=dict)
    queues: Queues = field(default_factory=Queues)
    unmodelled: tuple[str, ...] = ()
    passed_over: Mapping[str, int] = field(default_factory=dict)  # by kind
