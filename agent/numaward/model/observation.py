"""What diagnosis is given: the node at two moments, and what its threads did in between."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from numaward.model.decision import ContainerPlacement
from numaward.model.idset import IdSet
from numaward.model.samples import ContainerKey, NodeSample


@dataclass(frozen=True, slots=True)
class MemoryUse:
    bytes: int | None
    limit_bytes: int | None  # None without a limit
    oom_kills: int | None
    high_bytes: int | None = None  # where it stalls in reclaim, but is not killed


@dataclass(frozen=True)
class PlacementFacts:
    """Who pins on this node, and what to. None is unknown."""

    static_cpus: bool | None = None  # a Guaranteed container with whole CPUs gets pinned, by anyone
    static_memory: bool | None = None
    topology_policy: str | None = None
    full_cores: bool | None = None  # full-pcpus-only
    kubelet_version: str | None = None
    has_quota_gate: bool | None = None  # that version can leave exclusive CPUs without a quota
    quota_gate_on: bool | None = None
    # Only what was applied, never mere advice. A device's nodes are filled in from the machine if its plugin gave none.
    assignments: Mapping[ContainerKey, ContainerPlacement] | None = None
    devices_known: bool = False  # whether `assignments` would list a container's devices
    claim_drivers: frozenset[str] = frozenset()  # a device with one of these as its resource is held through a claim
    shared_cpus: IdSet | None = None  # the pool, where something is pinned
    by_nri: bool = False  # the agent pins, and not the kubelet
    source: str = ""  # the file or socket that `assignments` came from


@dataclass(frozen=True)
class Observation:
    sample: NodeSample
    boot_id: str | None = None
    kernel_release: str | None = None
    bandwidth_slice_us: int | None = None
    placement: PlacementFacts = field(default_factory=PlacementFacts)
    memory: Mapping[str, MemoryUse] = field(default_factory=dict)  # by cgroup path; needed only where memory is bound
    interrupts: Mapping[str, Mapping[int, int]] = field(default_factory=dict)  # name -> CPU -> count; may be left out


@dataclass(frozen=True, slots=True)
class ThreadActivity:
    """All threads of one cgroup, over a span of their own, which need not be the window's."""

    seconds: float
    threads: int
    busy_threads: int  # those that had at least a hundredth of the cgroup's running time
    run_ns: int | None
    wait_ns: int | None  # on a run queue, time throttled included
    migrations: int | None
    run_by_cpu: Mapping[int, int]  # each thread's running time, 0 too, under the CPU that it last ran on
    allowed: IdSet | None  # the union of the threads' affinities; None unless every thread's is known


@dataclass(frozen=True, slots=True)
class ThreadTotals:
    """What all threads of one cgroup were ever seen to do. An exit lowers nothing."""

    run_ns: int | None = None
    wait_ns: int | None = None
    migrations: int | None = None


@dataclass(frozen=True, slots=True)
class LimitAdvice:
    """CPU limits that would end a cgroup's throttling, from samples at the CFS period. None: demand is unknown."""

    low_cores: float | None  # less than this would not
    high_cores: float | None  # this much would have been enough
    periods: int  # how many were sampled


@dataclass(frozen=True)
class Window:
    before: Observation | None  # None: there is one sample only
    after: Observation
    threads: Mapping[str, ThreadActivity] = field(default_factory=dict)  # by CgroupSample.path
    limit_advice: Mapping[str, LimitAdvice] = field(default_factory=dict)  # by CgroupSample.path
