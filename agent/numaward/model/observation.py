"""What diagnosis is given: the node at two moments, and what its threads did in between."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import NamedTuple

from numaward.model.decision import ContainerPlacement
from numaward.model.idset import EMPTY, IdSet
from numaward.model.samples import ContainerKey, NodeSample


@dataclass(frozen=True, slots=True)
class MemoryUse:
    """A cgroup's memory. The sizes are read only once it has met a limit, has stalled or is bound to some nodes."""

    bytes: int | None = None
    limit_bytes: int | None = None  # None without a limit
    high_bytes: int | None = None  # where it stalls in reclaim, but is not killed
    oom_kills: int | None = None
    limit_events: int | None = None
    high_events: int | None = None
    refaults: int | None = None  # pages that were reclaimed and then needed again
    hint_faults: int | None = None  # of NUMA balancing
    pages_migrated: int | None = None


@dataclass(frozen=True, slots=True)
class Paging:
    counters: Mapping[str, int] = field(default_factory=dict)  # by the keys of /proc/vmstat; `allocstall` is their sum
    zone_reclaim_mode: int | None = None
    huge_page_defrag: str | None = None  # of transparent huge pages; "never" also where those are off


class Heat(NamedTuple):
    events: int
    millis: int | None


class Frequency(NamedTuple):
    khz: int
    base_khz: int | None
    highest_khz: int | None  # read only without a base
    allowed_khz: int | None
    governor: str


class IdleState(NamedTuple):
    name: str
    latency_us: int
    entries: int
    time_us: int


class HostThread(NamedTuple):
    cgroup: str
    run_ns: int
    last_cpu: int | None


class KubeletChange(Enum):
    PIN = auto()  # the static CPU policy, and a topology policy that aligns
    WHOLE_CORES = auto()
    BIND_MEMORY = auto()
    UNBIND_MEMORY = auto()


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
    reserved_cpus: IdSet = EMPTY
    # The lines that make a change to the kubelet, if it has passed the checks of `preflight` on this node.
    kubelet_lines: Callable[[KubeletChange], tuple[str, ...] | None] = field(default=lambda change: None, compare=False)
    by_nri: bool = False  # the agent pins, and not the kubelet
    source: str = ""  # the file or socket that `assignments` came from


@dataclass(frozen=True)
class Observation:
    sample: NodeSample
    boot_id: str | None = None
    kernel_release: str | None = None
    bandwidth_slice_us: int | None = None
    placement: PlacementFacts = field(default_factory=PlacementFacts)
    memory: Mapping[str, MemoryUse] = field(default_factory=dict)  # by cgroup path
    huge_pages: Mapping[str, Mapping[int, int]] = field(default_factory=dict)  # cgroup path -> NUMA node -> bytes
    paging: Paging = field(default_factory=Paging)
    interrupts: Mapping[str, Mapping[int, int]] = field(default_factory=dict)  # name -> CPU -> count
    softirqs: Mapping[str, Mapping[int, int]] = field(default_factory=dict)  # likewise, where something is pinned
    heat: Mapping[int, Heat] = field(default_factory=dict)  # by CPU, like the next two
    frequencies: Mapping[int, Frequency] = field(default_factory=dict)
    idle_states: Mapping[int, tuple[IdleState, ...]] = field(default_factory=dict)  # of CPUs that may be pinned
    unbalanced_cpus: IdSet = EMPTY
    bpf_scheduler: str | None = None  # its name; empty without one
    host_threads: Mapping[str, HostThread] | None = None  # by id; None where they were not read


@dataclass(frozen=True, slots=True)
class ThreadActivity:
    """All threads of one cgroup, over a span of their own, which need not be the window's."""

    seconds: float
    threads: int
    busy_threads: int  # those with a hundredth of the cgroup's running time, or a quarter of the busiest one's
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
