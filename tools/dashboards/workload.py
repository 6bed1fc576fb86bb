"""One workload: its latency beside throttling, waiting, migration and remote memory."""

from __future__ import annotations

from dashboards import recorded
from dashboards.model import TO_NODE, Board, Choice, Graph, Need, Query, Table, TextBox, chosen
from dashboards.recorded import WORKLOAD_OF, throttled_share
from numaward.model.findings import Rule

_LABELS = ("cluster", "node", "namespace", "pod")
_HERE = chosen(*_LABELS)
_NAME = "{{workload}} {{container}}"
_ROUNDS = "5m"  # thread counters move only once in each round of diagnosis


def _of_workload(expression: str, by: str, combine: str = "max") -> str:
    """By default the worst replica, since one slow replica is enough to raise a p99."""
    joined = recorded.with_workload(expression, chosen(*_LABELS, "workload"))
    return f"{combine} by ({', '.join(filter(None, ('cluster, namespace, workload', by)))}) (\n{joined})"


def _worst(expression: str, legend: str = "", needs: Need | None = None) -> Query:
    return Query(_of_workload(expression, "container"), f"{_NAME} {legend}".strip(), needs)


def _rate(measure: str, window: str = "$__rate_interval") -> str:
    return f"rate(numaward_container_{measure}_total{_HERE}[{window}])"


_RUNNING, _WAITING = _rate("threads_running_seconds", _ROUNDS), _rate("threads_waiting_seconds", _ROUNDS)
_ANON = "numaward_container_memory_numa_bytes" + chosen(*_LABELS, also='type="anon"')
# A finding about the node may carry the agent's pod, and is not that pod's.
_OF_PODS = chosen(*_LABELS, also=f'rule!~"{Rule.NUMA_NODE_FULL}|{Rule.SHARED_POOL_SQUEEZED}"')
_FINDINGS = f"max by (cluster, node, namespace, pod, rule, severity) (numaward_findings{_OF_PODS})"

_FINDINGS_ROW = (
    Graph(
        "Your latency",
        "Put a PromQL query for your own p99, in seconds, into the Latency box at the top. A cause is likely if its"
        " panel below moves when this one does.",
        (Query("${latency:raw}", needs=Need.OWN_QUERY),),
        unit="s",
        empty="Put your own query into the Latency box",
    ),
    Graph(
        "Pods with findings",
        "How many of the chosen pods had each finding. One that was there before the latency rose is not its cause.",
        (Query(_of_workload(_FINDINGS, "rule, severity", "sum"), "{{workload}} {{rule}} ({{severity}})"),),
        empty="No findings",
    ),
    Table(
        "Findings",
        "At the end of the time range. For the evidence, the change and its price, run `numaward diagnose"
        " NAMESPACE/POD` in the agent on that node.",
        (Query(_of_workload(_FINDINGS, "node, pod, rule, severity")),),
        width=24,
        empty="No findings",
        columns=("namespace", "workload", "pod", "node", "rule", "severity"),
        jumps=(TO_NODE,),
    ),
)

_THROTTLING = (
    Graph(
        "Throttled periods",
        "The worst replica's share of all CFS periods on the clock that ran out of quota. From 5% it is a finding. A"
        " container stopped by its pod's quota shows only in the pod's line.",
        (
            _worst(throttled_share("container", _HERE, "$__rate_interval")),
            Query(_of_workload(throttled_share("pod", _HERE, "$__rate_interval"), ""), "{{workload}} (whole pod)"),
        ),
        unit="percentunit",
        width=8,
        empty="No CPU limit",
    ),
    Graph(
        "CPU used, and the limit",
        "In CPUs, for the busiest replica. Throttled at the limit: the limit is too low. Throttled far below it:"
        " bursts, or quota stranded on many CPUs.",
        (
            _worst(_rate("cpu_usage_seconds"), "used"),
            _worst(f"numaward_container_cpu_limit_cores{_HERE}", "limit"),
        ),
        width=8,
    ),
    Graph(
        "Stall in a throttled period",
        "Time throttled for each throttled period, summed over CPUs. With one busy thread it is what a request waits;"
        " above the period's length, many threads were stopped at once.",
        (_worst(f"{_rate('cpu_throttled_seconds')} / ({_rate('cpu_throttled_periods')} > 0)"),),
        unit="s",
        width=8,
        empty="Not throttled",
    ),
)

_WAITING_ROW = (
    Graph(
        "Waiting for a CPU",
        "The share of the time that its threads could run which they spent queued, over five minutes, for the worst"
        " replica. It includes time throttled. Above 10% without throttling, look at the node's busiest workloads.",
        (_worst(f"{_WAITING} / ({_WAITING} + {_RUNNING} > 0)"),),
        unit="percentunit",
        width=8,
        empty="Idle, or the agent cannot see threads",
    ),
    Graph(
        "Migrations",
        "Changes of CPU for each CPU-second, over five minutes. From 100, across L3 caches or NUMA nodes, pinning may"
        " help.",
        (_worst(f"{_rate('threads_migrations', _ROUNDS)} / ({_RUNNING} > 0)"),),
        width=8,
        empty="Idle, or the agent cannot see threads",
    ),
    Graph(
        "Time lost to the host",
        "The share of its CPUs' time taken by the hypervisor and by interrupts. 2% stolen or 10% in interrupts is a"
        " finding, and no change to the manifest helps.",
        (
            _worst(f"{_rate('cpuset_steal_seconds')} / numaward_container_cpuset_cpus{_HERE}", "stolen"),
            _worst(f"{_rate('cpuset_interrupt_seconds')} / numaward_container_cpuset_cpus{_HERE}", "interrupts"),
        ),
        unit="percentunit",
        width=8,
    ),
)

_LOCALITY = (
    Graph(
        "Remote memory",
        "The worst replica's share of anonymous memory outside the NUMA nodes of its CPUs. From 20% it is a finding. A"
        " container that may run on every node has no line, which is not the same as 0%.",
        (_worst(f"numaward_container_memory_remote_ratio{_HERE}", needs=Need.HARDWARE),),
        unit="percentunit",
        width=8,
        empty="Not confined to some of the NUMA nodes",
    ),
    Graph(
        "Memory by NUMA node",
        "Anonymous memory, summed over the chosen pods: choose one pod to see whether it is spread. It shows where"
        " pages lie, not how often they are read.",
        (Query(_of_workload(_ANON, "container, numa_node", "sum"), _NAME + " NUMA {{numa_node}}"),),
        unit="bytes",
        width=8,
    ),
    Graph(
        "Containers far from their devices",
        "Containers that may run on another NUMA node than their GPU or NIC. Anything above 0 crosses the socket link.",
        (
            Query(
                _of_workload(f"1 - numaward_container_devices_aligned{_HERE}", "resource", "sum"),
                "{{workload}} {{resource}}",
                Need.HARDWARE,
            ),
        ),
        width=8,
        empty="No devices with a known NUMA node",
    ),
    Table(
        "Where it may run",
        "The CPUs and memory nodes in force. A short list that no other pod shares means that it is pinned.",
        (Query(_of_workload(f"numaward_container_cpuset_info{_HERE}", "node, pod, container, cpus, mems")),),
        width=24,
        columns=("namespace", "workload", "pod", "container", "node", "cpus", "mems"),
        jumps=(TO_NODE,),
    ),
)

WORKLOAD = Board(
    "workload",
    "Why one workload is slow",
    (
        Choice("cluster", recorded.AGENTS),
        Choice("node", f"numaward_build_info{chosen('cluster')}"),
        Choice("namespace", WORKLOAD_OF + chosen("cluster", "node"), offers_all=False),
        Choice("workload", WORKLOAD_OF + chosen("cluster", "node", "namespace")),
        Choice("pod", WORKLOAD_OF + chosen("cluster", "node", "namespace", "workload")),
        TextBox("latency", "Latency", "vector(0) > 0"),  # returns nothing; an empty query would be an error
    ),
    {"Findings": _FINDINGS_ROW, "Throttling": _THROTTLING, "Waiting": _WAITING_ROW, "Locality": _LOCALITY},
)
