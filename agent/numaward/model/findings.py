"""What diagnosis answers. Every rule ends, for everything that it looks at, in a finding or in one of two verdicts."""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import StrEnum
from typing import NamedTuple

from numaward.model.idset import IdSet


class Rule(StrEnum):
    """The rules, in ranking order: among stories of one severity, the more particular cause comes first."""

    PIN_NOT_APPLIED = "pin-not-applied"
    PINNED_WITH_QUOTA = "pinned-with-quota"
    MEMORY_LIMIT_STALLS = "memory-limit-stalls"
    LIMIT_TOO_LOW = "limit-too-low"
    QUOTA_STRANDED = "quota-stranded"
    BURSTS_THROTTLED = "bursts-throttled"
    THROTTLED_BY_PARENT = "throttled-by-parent"
    THREADS_STACKED = "threads-stacked"
    NARROW_AFFINITY = "narrow-affinity"
    BOUND_MEMORY_SHORT = "bound-memory-short"
    NUMA_NODE_FULL = "numa-node-full"
    DIRECT_RECLAIM = "direct-reclaim"
    COMPACTION_STALLS = "compaction-stalls"
    MEMORY_STALLS = "memory-stalls"
    REMOTE_MEMORY = "remote-memory"
    REMOTE_HUGE_PAGES = "remote-huge-pages"
    CPULESS_MEMORY = "cpuless-memory"
    NUMA_BALANCING = "numa-balancing"
    BPF_SCHEDULER = "bpf-scheduler"
    SHARED_POOL_SQUEEZED = "shared-pool-squeezed"
    TASKS_ON_PINNED = "tasks-on-pinned"
    INTERRUPTS_ON_PINNED = "interrupts-on-pinned"
    THERMAL_THROTTLING = "thermal-throttling"
    LOW_FREQUENCY = "low-frequency"
    CPU_CONTENTION = "cpu-contention"
    CORE_SHARED = "core-shared"
    TLB_SHOOTDOWNS = "tlb-shootdowns"
    HOST_INTERFERENCE = "host-interference"
    REMOTE_DEVICE = "remote-device"
    DEEP_IDLE = "deep-idle"
    CPU_MIGRATION = "cpu-migration"
    SPREAD_ACROSS_NUMA = "spread-across-numa"
    NOT_PINNED = "not-pinned"


class Severity(StrEnum):
    SEVERE = "severe"
    WARNING = "warning"
    INFO = "info"


@dataclass(frozen=True, slots=True)
class Subject:
    """A container, a whole pod, a cgroup outside Kubernetes, or with nothing set the node."""

    namespace: str | None = None
    pod: str | None = None
    container: str | None = None
    cgroup: str | None = None  # set for all but the node

    def __str__(self) -> str:
        return "/".join(filter(None, (self.namespace, self.pod, self.container))) or self.cgroup or "this node"


NODE = Subject()


@dataclass(frozen=True, slots=True)
class Advice:
    text: str
    change: tuple[str, ...]  # lines for a manifest, a kubelet configuration or a shell
    price: str


@dataclass(frozen=True, slots=True)
class NodePresence:
    """How much of a container lies on one NUMA node."""

    numa_node: int
    cpus: IdSet  # those that it runs on
    anon_bytes: int | None
    devices: tuple[str, ...] = ()


Evidence = Mapping[str, float | str]  # a name ends in its unit; a ratio runs from 0 to 1


@dataclass(frozen=True, slots=True)
class FindingRef:
    """Names another finding of the same diagnosis."""

    rule: Rule
    subject: Subject


@dataclass(frozen=True, slots=True)
class Finding:
    rule: Rule
    severity: Severity
    subject: Subject
    summary: str
    evidence: Evidence
    sources: tuple[str, ...]  # the files that the numbers came from
    advice: Advice
    weight: float = 0  # ranks findings of one rule and severity, the heaviest first
    numa_map: tuple[NodePresence, ...] = ()
    culprit: Subject | None = None  # another workload that is to blame
    caused_by: FindingRef | None = None


class Verdict(NamedTuple):
    """A rule that was ruled out, or could not be measured."""

    rule: Rule
    subject: Subject
    reason: str
    noteworthy: bool = False  # it looks alarming in other tools, so it is worth telling unasked


@dataclass(frozen=True)
class Diagnosis:
    window_seconds: float | None
    findings: tuple[Finding, ...]  # ranked, with each cause before its effects
    ruled_out: tuple[Verdict, ...]
    not_measurable: tuple[Verdict, ...]
    age_seconds: float | None = None  # since the window ended, if it was not measured for this caller

    @property
    def subjects(self) -> set[Subject]:
        """Everything that was judged or blamed."""
        judged = {each.subject for part in (self.findings, self.ruled_out, self.not_measurable) for each in part}
        return judged | {each.culprit for each in self.findings if each.culprit}
