"""One node: its findings, NUMA nodes, pools and devices."""

from __future__ import annotations

from dashboards import recorded
from dashboards.model import TO_POD, TO_WORKLOAD, Board, Choice, Graph, Need, Query, Table, chosen


def _here(also: str = "") -> str:
    return chosen("cluster", "node", also=also)


def _rate(family: str, also: str = "", by: str = "numa_node") -> str:
    return f"sum by (cluster, node, {by}) (rate({family}{_here(also)}[$__rate_interval]))"


def _level(family: str, *labels: str, also: str = "") -> str:
    return f"max by ({', '.join(('cluster', 'node', *labels))}) ({family}{_here(also)})"


def _time_share(modes: str) -> str:
    return f"{_rate('numaward_numa_cpu_seconds_total', modes)}\n/ {_rate('numaward_numa_cpu_seconds_total')}"


_NUMA = "{{node}} NUMA {{numa_node}}"
_NODE_RULES = "|".join(recorded.NODE_RULES)
_CONTAINER = ("namespace", "pod", "container")
_POD_FINDINGS = _level("numaward_findings", "namespace", "pod", "rule", "severity", also=f'rule!~"{_NODE_RULES}"')
_NODE_FINDINGS = _level("numaward_findings", "rule", also=f'severity!="info", rule=~"{_NODE_RULES}"')
_USAGE = _rate("numaward_pod_cpu_usage_seconds_total", by="namespace, pod")

_FINDINGS = (
    Table(
        "Findings about its pods",
        "What `numaward diagnose` said at the end of the time range. Click a workload or pod for its figures.",
        (Query(recorded.with_workload(_POD_FINDINGS, _here())),),
        width=16,
        empty="No findings",
        columns=("node", "namespace", "workload", "pod", "rule", "severity"),
        jumps=(TO_WORKLOAD, TO_POD),
    ),
    Graph(
        "Findings about the node",
        "1 while a NUMA node is full, the shared pool is squeezed, or the host takes CPU time. These slow every pod"
        " nearby, so settle them first.",
        (Query(f"{_NODE_FINDINGS}\nor on (cluster, node) 0 * {_level('numaward_build_info')}", "{{node}} {{rule}}"),),
        width=8,
    ),
)

_CPUS = (
    Graph(
        "CPUs busy",
        "The share of each NUMA node's CPU time in use. From about 70%, threads begin to queue.",
        (Query(_time_share('mode!~"idle|iowait"'), _NUMA),),
        unit="percentunit",
        width=8,
    ),
    Graph(
        "Busiest workloads",
        "CPUs used by the ten busiest. When a pod waits for a CPU, its noisy neighbour is here.",
        (
            Query(
                f"topk(10, sum by (cluster, namespace, workload) (\n{recorded.with_workload(_USAGE, _here())}))",
                "{{namespace}} {{workload}}",
            ),
        ),
        width=8,
    ),
    Graph(
        "Time lost to the host",
        "The share taken by the hypervisor and by interrupts. A pod's own CPUs may lose more than this average; 2%"
        " stolen or 10% in interrupts there is a finding.",
        (
            Query(_time_share('mode="steal"'), f"{_NUMA} stolen"),
            Query(_time_share('mode=~"irq|softirq"'), f"{_NUMA} interrupts"),
        ),
        unit="percentunit",
        width=8,
    ),
)

_MEMORY = (
    Graph(
        "Free memory",
        "By NUMA node; page cache does not count as free. One can be full while the machine has room.",
        (Query(_level("numaward_numa_memory_free_bytes", "numa_node"), _NUMA),),
        unit="bytes",
        width=8,
    ),
    Graph(
        "NUMA misses",
        "Allocations a second. The full node is the one that turns them away; the other takes them in. Zero does not"
        " mean that memory is local: see the workload's remote memory.",
        (
            Query(_rate("numaward_numa_foreign_total"), f"{_NUMA} turned away (foreign)"),
            Query(_rate("numaward_numa_miss_total"), f"{_NUMA} took in (miss)"),
        ),
        width=8,
    ),
    Graph(
        "Pages moved by NUMA balancing",
        "Pages a second. A burst after a pod moves is normal; a steady flow means that memory keeps chasing threads.",
        (
            Query(
                f"sum by (cluster, node) (rate(numaward_host_numa_balancing_pages_migrated_total{_here()}"
                "[$__rate_interval]))",
                "{{node}}",
                Need.HARDWARE,
            ),
        ),
        width=8,
        empty="The kernel has no NUMA balancing",
    ),
)

_POOLS = (
    Graph(
        "CPU pools",
        "Each pinned pod shrinks the shared pool. A pod that asks for more than the largest aligned pod is split over"
        " NUMA nodes or rejected, as the topology policy says.",
        (
            Query(_level("numaward_shared_pool_cpus"), "{{node}} shared pool"),
            Query(_level("numaward_numa_free_exclusive_cpus", "numa_node"), f"{_NUMA} free to pin"),
            Query(_level("numaward_largest_aligned_pod_cpus"), "{{node}} largest aligned pod"),
        ),
        width=8,
    ),
    Graph(
        "Free devices",
        "If the free devices add up to more than the largest aligned pod, the scheduler can send a pod that the"
        " kubelet must reject.",
        (
            Query(
                _level("numaward_numa_free_devices", "numa_node", "resource"), _NUMA + " {{resource}}", Need.HARDWARE
            ),
            Query(
                _level("numaward_largest_aligned_pod_devices", "resource"),
                "{{node}} largest aligned pod, {{resource}}",
                Need.HARDWARE,
            ),
        ),
        width=8,
        empty="No devices",
    ),
    Graph(
        "Pods rejected by the kubelet",
        "Rejections in the ten minutes before each point. `numaward explain` says why for one pod, and what would fit.",
        (Query(f"{recorded.REJECTIONS}{_here()}", "{{node}} {{reason}}", Need.KUBELET_METRICS),),
        width=8,
        empty="No rejections, or the kubelet is not scraped",
    ),
    Table(
        "Pinned containers",
        "Who holds the exclusive CPUs. A container with two rows is split over NUMA nodes.",
        (Query(_level("numaward_container_exclusive_cpus", *_CONTAINER, "numa_node"), needs=Need.HARDWARE),),
        empty="Nothing is pinned",
        columns=("node", *_CONTAINER, "numa_node"),
        value="CPUs",
        jumps=(TO_POD,),
    ),
    Table(
        "Device holders",
        "Who holds the devices, and on which NUMA node. Move one of these to make room for a larger pod.",
        (Query(_level("numaward_container_devices", *_CONTAINER, "resource", "numa_node"), needs=Need.HARDWARE),),
        empty="No devices are held",
        columns=("node", *_CONTAINER, "resource", "numa_node"),
        value="devices",
        jumps=(TO_POD,),
    ),
)

_AGENT = (
    Table(
        "Owner of the CPUs",
        "The pools above are this owner's: a kubelet with the static policy, or else the agent's ledger.",
        (Query(_level("numaward_cpu_owner_info", "owner")),),
        columns=("node", "owner"),
    ),
    Graph(
        "Blind spots",
        "Both should be 0. An unnamed pod has no container yet, or /var/log/containers is not mounted. The agent's log"
        " has the first error of each source.",
        (
            Query(_level("numaward_unnamed_pods"), "{{node}} unnamed pods"),
            Query(
                f"sum by (cluster, node) (rate(numaward_collection_errors_total{_here()}[$__rate_interval]))",
                "{{node}} read errors a second",
            ),
        ),
    ),
)

NODE = Board(
    "node",
    "One node's NUMA nodes, pools and devices",
    (Choice("cluster", recorded.AGENTS), Choice("node", f"numaward_build_info{chosen('cluster')}", offers_all=False)),
    {"Findings": _FINDINGS, "CPUs": _CPUS, "Memory": _MEMORY, "What still fits": _POOLS, "The agent": _AGENT},
)
