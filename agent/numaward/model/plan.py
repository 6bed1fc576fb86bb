"""What `plan` answers: each workload's way through the stages."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field

from numaward.model.constraints import Constraints
from numaward.model.pod import Amounts, Pod
from numaward.model.quantity import Quantity
from numaward.model.queues import Pair
from numaward.model.workloads import Workload


@dataclass(frozen=True)
class Edit:
    stage: str  # defaults, limit_range, runtime_class or autopilot
    container: str | None  # None: the pod's own
    field: str  # such as limits.cpu
    before: Quantity | None
    after: Quantity
    rule: str


@dataclass(frozen=True)
class Admission:
    pod: Pod  # as far as it came
    constraints: Constraints
    priority: int
    edits: tuple[Edit, ...]
    reason: str | None = None  # None when admitted
    message: str | None = None
    assumptions: tuple[str, ...] = ()  # where no source settles a point that the result depends on


@dataclass(frozen=True)
class QuotaVerdict:
    admitted: bool
    queue: str | None  # the ClusterQueue
    charged: Amounts  # or what would be
    flavors: Mapping[str, str] = field(default_factory=dict)  # by resource
    borrowed: bool = False
    message: str | None = None  # why it waits


@dataclass(frozen=True)
class QuotaFigures:
    total: int
    used: int
    available: int
    potential: int
    used_after: int


@dataclass(frozen=True)
class QuotaNode:
    """A cohort or a queue. Its figures are from before the plan's jobs, where they do not say otherwise."""

    name: str
    is_queue: bool
    inactive: str | None  # why
    share: int | None  # None without a parent
    share_after: int | None
    figures: Mapping[Pair, QuotaFigures]
    children: tuple[QuotaNode, ...] = ()


@dataclass(frozen=True)
class Trap:
    code: str
    message: str


@dataclass(frozen=True)
class WorkloadPlan:
    workload: Workload
    admission: Admission
    quota: QuotaVerdict | None = None  # None: Kueue leaves it alone
    oom_scores: Mapping[str, int | None] = field(default_factory=dict)  # by container
    eviction_rank: int | None = None  # 1 goes first; None: exempt, or refused
    traps: tuple[Trap, ...] = ()

    @property
    def runs(self) -> bool:
        return self.admission.reason is None and (self.quota is None or self.quota.admitted)


@dataclass(frozen=True)
class Plan:
    workloads: tuple[WorkloadPlan, ...]
    quota_trees: tuple[QuotaNode, ...]
    unmodelled: tuple[str, ...]
    passed_over: Mapping[str, int]
