"""What `plan` answers: each workload's way through the stages."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field

from numaward.model.cluster.autoscalers import Autoscaler, Metric
from numaward.model.cluster.constraints import Constraints
from numaward.model.cluster.queues import Pair
from numaward.model.cluster.workloads import Workload
from numaward.model.decision import UNDECIDED, Cause, ContainerPlacement
from numaward.model.gaps import Gap
from numaward.model.pod import Amounts, Pod
from numaward.model.quantity import Quantity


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
class Placement:
    """What becomes of one replica."""

    node: str | None  # None: it stays Pending
    admitted: bool
    reason: str | None = None  # the scheduler's word, or the kubelet's
    message: str | None = None
    cause: Cause | None = None
    containers: tuple[ContainerPlacement, ...] | None = None  # None where no kubelet's answer is known
    unchecked: tuple[Gap, ...] = ()
    score: int | None = None  # the node's; None where the scheduler had no choice to make
    ties: int = 0  # how many other nodes score the same
    alternative: str | None = None  # where the node refuses it: the best one that would not


@dataclass(frozen=True)
class Fit:
    replicas: int
    running: int
    aligned: int | None  # with each pinned container on one NUMA node; None where nothing is known to be pinned
    first_failure: Placement | None


@dataclass(frozen=True)
class MetricReading:
    metric: Metric
    load: Quantity | None  # None: not given, so the metric was left out
    value: int | None  # once settled, in the target's unit
    load_at_max: Quantity | None  # from which on it scales to maxReplicas
    failure: str | None


@dataclass(frozen=True)
class Scaling:
    autoscaler: Autoscaler
    loaded: bool  # without a load, the count is only brought within its bounds
    steps: tuple[int, ...]  # from the manifest's count to the last
    metrics: tuple[MetricReading, ...]
    fit: Fit | None  # of the last count; None without nodes
    fit_at_max: Fit | None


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
    placements: tuple[Placement, ...] | None = None  # None without nodes, or where it does not get that far
    oom_scores_by_node: Mapping[str, Mapping[str, int | None]] = field(default_factory=dict)
    scaling: Scaling | None = None

    @property
    def runs(self) -> bool:
        """Whether all its replicas would run, and all that an autoscaler would add."""
        fit = self.scaling and self.scaling.fit
        placed = all(each.admitted for each in self.placements or ()) and not (fit and fit.first_failure)
        return self.admission.reason is None and (self.quota is None or self.quota.admitted) and placed

    @property
    def undecided(self) -> bool:
        """Whether only what is unknown of the nodes keeps it from running."""
        return {each.reason for each in self.placements or () if not each.admitted} == {UNDECIDED}


@dataclass(frozen=True)
class Plan:
    workloads: tuple[WorkloadPlan, ...]
    quota_trees: tuple[QuotaNode, ...]
    unmodelled: tuple[str, ...]
    passed_over: Mapping[str, int]
