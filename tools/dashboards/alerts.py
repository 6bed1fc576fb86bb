"""The alerts. Those about workloads and nodes rest on `numaward_findings`, so they agree with `numaward diagnose`."""

from __future__ import annotations

from dataclasses import dataclass

from dashboards import recorded
from dashboards.recorded import AGENTS_UP
from numaward.model.findings import Rule

# Common on healthy nodes: worth a look in an incident, but no reason to start one.
NEVER_ALERTED = (Rule.CPU_MIGRATION, Rule.SPREAD_ACROSS_NUMA, Rule.DEEP_IDLE, Rule.NOT_PINNED)

_STORM = 5  # rejections on one node in ten minutes


@dataclass(frozen=True)
class Alert:
    name: str
    expression: str
    pending: str
    summary: str
    description: str
    dashboard: str
    command: str


def _quoted(*labels: str) -> str:
    """The labels' values, joined by slashes, as one word for a shell."""
    return "'" + "/".join(f"{{{{ reReplaceAll `'` `'\\''` $labels.{label} }}}}" for label in labels) + "'"


def _link(dashboard: str, *labels: str) -> str:
    # Where `cluster` is an external label, rules do not see it but Grafana does.
    cluster = "var-cluster={{ or $labels.cluster $externalLabels.cluster | urlquery }}"
    return "&".join(
        (f"/d/numaward-{dashboard}?{cluster}", *(f"var-{x}={{{{ $labels.{x} | urlquery }}}}" for x in labels))
    )


_KUBECTL = "kubectl -n numaward"
_ON_NODE = f"-l app.kubernetes.io/name=numaward --field-selector spec.nodeName={_quoted('node')}"
_AGENT = f'"$({_KUBECTL} get pod {_ON_NODE} -o name)"'
_DIAGNOSE_NODE = f"kubectl numaward diagnose node/{_quoted('node')}"
_LOGS = f"{_KUBECTL} logs {_AGENT}"
_DAEMONSET = f"{_KUBECTL} describe daemonset -l app.kubernetes.io/name=numaward"
_FAILED_PODS = f"kubectl get pods -A --field-selector status.phase=Failed,spec.nodeName={_quoted('node')}"


def _found(labels: str, rules: tuple[Rule, ...], also: str = "") -> str:
    """Only causes alert. Neither a calm minute nor a change of severity starts the wait again."""
    findings = f'numaward_findings{{severity!="info", caused_by="", rule=~"{"|".join(rules)}"{also}}}'
    return f"max by (cluster, {labels}, rule) (max_over_time({findings}[3m]))"


def _pod_alert(name: str, trouble: str, *rules: Rule, also: str = "") -> Alert:
    return Alert(
        name,
        _found("node, namespace, pod", rules, also),
        "15m",
        f"A pod {trouble}.",
        "{{ $labels.namespace }}/{{ $labels.pod }} on {{ $labels.node }} " + trouble + ": {{ $labels.rule }}.",
        _link("workload", "namespace", "pod"),
        f"kubectl numaward diagnose -n {_quoted('namespace')} {_quoted('pod')}",
    )


def _node_alert(name: str, trouble: str, *rules: Rule) -> Alert:
    return Alert(
        name,
        _found("node", rules),
        "15m",
        f"A node {trouble}.",
        f"{{{{ $labels.node }}}} {trouble}" + (": {{ $labels.rule }}." if rules[1:] else "."),
        _link("node", "node"),
        _DIAGNOSE_NODE,
    )


_FINDINGS = (
    _pod_alert(
        "NumawardPodThrottled",
        "is held back by a CPU limit",
        *(Rule.LIMIT_TOO_LOW, Rule.QUOTA_STRANDED, Rule.BURSTS_THROTTLED),
        *(Rule.THROTTLED_BY_PARENT, Rule.PINNED_WITH_QUOTA),
    ),
    _pod_alert(
        "NumawardPodWaitingForCPU",
        "waits for busy CPUs",
        Rule.CPU_CONTENTION,
        Rule.NARROW_AFFINITY,
        Rule.THREADS_STACKED,
        also=', culprit=""',
    ),
    Alert(
        "NumawardNoisyNeighbour",
        _found("node, culprit", (Rule.CPU_CONTENTION,), ', culprit!=""'),
        "15m",
        "One workload fills the CPUs that others wait for.",
        "{{ $labels.culprit }} fills the CPUs of {{ $labels.node }}, and other pods wait for them.",
        _link("node", "node"),
        _DIAGNOSE_NODE,
    ),
    _pod_alert(
        "NumawardPinningBroken",
        "does not have its cores to itself",
        *(Rule.PIN_NOT_APPLIED, Rule.CORE_SHARED, Rule.TASKS_ON_PINNED, Rule.INTERRUPTS_ON_PINNED),
    ),
    _pod_alert(
        "NumawardPodMisaligned",
        "runs far from its memory or device",
        *(Rule.REMOTE_MEMORY, Rule.REMOTE_HUGE_PAGES, Rule.CPULESS_MEMORY, Rule.REMOTE_DEVICE),
    ),
    _pod_alert("NumawardPodStalledOnMemory", "stalls on memory", Rule.MEMORY_LIMIT_STALLS, Rule.MEMORY_STALLS),
    _pod_alert("NumawardBoundMemoryShort", "is bound to NUMA nodes that are nearly full", Rule.BOUND_MEMORY_SHORT),
    _node_alert("NumawardNumaNodeFull", "has a NUMA node whose allocations spill to another", Rule.NUMA_NODE_FULL),
    _node_alert("NumawardSharedPoolSqueezed", "has too few CPUs left for unpinned pods", Rule.SHARED_POOL_SQUEEZED),
    _node_alert("NumawardHostInterference", "loses CPU time to its hypervisor or interrupts", Rule.HOST_INTERFERENCE),
    _node_alert(
        "NumawardMemoryManagementCostly",
        "loses time to managing memory",
        *(Rule.DIRECT_RECLAIM, Rule.COMPACTION_STALLS, Rule.NUMA_BALANCING, Rule.TLB_SHOOTDOWNS),
    ),
    _node_alert(
        "NumawardCPUsSlowed", "has CPUs that run slower than they should", Rule.THERMAL_THROTTLING, Rule.LOW_FREQUENCY
    ),
    _node_alert("NumawardBPFScheduler", "runs a BPF scheduler that may ignore limits and requests", Rule.BPF_SCHEDULER),
)


def _storm(reasons: str) -> str:
    return f'sum by (cluster, node) ({recorded.REJECTIONS}{{reason=~"{reasons}"}}) >= {_STORM}'


_MISFITS = _storm("TopologyAffinityError|UnexpectedAdmissionError")
_ANY = _storm("TopologyAffinityError|UnexpectedAdmissionError|Other")  # SMTAlignmentError is counted as Other
# CPU figures follow their owner, and the agent's own ledger makes no kubelet reject a pod.
_FRAGMENTED = f"""\
{recorded.FRAGMENTED}{{resource!="cpu"}} > 0
or {recorded.FRAGMENTED}{{resource="cpu"}} > 0 and on (cluster, node) numaward_cpu_owner_info{{owner="kubelet"}}"""

_ADMISSION = (
    Alert(
        "NumawardRejectionsWhileFragmented",
        f"{recorded.LARGEST_POD}\nand ({_FRAGMENTED})\nand on (cluster, node) ({_MISFITS})",
        "2m",
        "A kubelet keeps rejecting pods, and its free CPUs or devices are split over NUMA nodes.",
        "{{ $labels.node }} keeps rejecting pods. It has more {{ $labels.resource }} free than the {{ $value }}"
        " that one aligned pod can get.",
        _link("node", "node"),
        _FAILED_PODS,
    ),
    Alert(
        "NumawardRejections",
        f"{_ANY}\nunless on (cluster, node) (({_FRAGMENTED})\nand on (cluster, node) ({_MISFITS}))",
        "2m",
        "A kubelet keeps rejecting pods that it cannot place.",
        '{{ $labels.node }} rejected {{ printf "%.0f" $value }} pods in ten minutes.',
        _link("node", "node"),
        _FAILED_PODS,
    ),
)

_SCRAPED = f"group by (cluster, node) ({AGENTS_UP})"
_CLUSTERS_LOST = f"group by (cluster) (last_over_time({recorded.AGENTS}[1d])) unless on (cluster) {AGENTS_UP}"

_AGENTS = (
    Alert(
        "NumawardAgentDown",
        f"max by (cluster, node) ({AGENTS_UP}) == 0",
        "10m",
        "An agent does not answer scrapes.",
        "The agent on {{ $labels.node }} does not answer, so nothing is found there.",
        _link("node", "node"),
        f"{_KUBECTL} describe pod {_ON_NODE}",
    ),
    Alert(
        "NumawardAgentGone",
        f"""\
group by (cluster, node) (last_over_time({AGENTS_UP}[2h]))
unless {_SCRAPED}
and on (cluster, node) (kubelet_node_name or kube_node_info)
and on (cluster) {AGENTS_UP}""",
        "15m",
        "A node has lost its agent.",
        "{{ $labels.node }} is still there, but its agent is no longer a target.",
        _link("node", "node"),
        _DAEMONSET,
    ),
    Alert(
        "NumawardAgentsMissing",
        f"{recorded.AGENTS_WANTED} - count by (cluster) ({_SCRAPED}) > 0",
        "15m",
        "Fewer agents are scraped than the DaemonSet wants.",
        "{{ $value }} of the nodes that should have an agent have none that Prometheus knows.",
        _link("fleet"),
        _DAEMONSET,
    ),
    Alert(
        "NumawardAgentsAbsent",
        f"{_CLUSTERS_LOST}\nor group(absent({AGENTS_UP})) unless on () last_over_time({recorded.AGENTS}[1d])",
        "15m",
        "No agent is scraped.",
        "Prometheus has no target with the job numaward, so every other numaward alert is silent.",
        _link("fleet"),
        _DAEMONSET,
    ),
    Alert(
        "NumawardNotDiagnosing",
        f"max by (cluster, node) ({AGENTS_UP}) == 1 unless on (cluster, node) numaward_rule_unmeasured_subjects",
        "15m",
        "An agent answers, but has no diagnosis.",
        "The agent on {{ $labels.node }} cannot diagnose its node, so its silence proves nothing.",
        _link("node", "node"),
        _LOGS,
    ),
    Alert(
        "NumawardLedgerUnusable",
        "max by (cluster, node) (numaward_ledger_usable) == 0",
        "5m",
        "An agent cannot use its ledger.",
        "Allocation fails on {{ $labels.node }}. Metrics and diagnosis still work.",
        _link("node", "node"),
        _LOGS,
    ),
)

_ENFORCEMENT = (
    Alert(
        "NumawardNotEnforcing",
        "max by (cluster, node) (numaward_enforcement_connected) == 0",
        "5m",
        "An agent that should pin pods does not.",
        "New containers on {{ $labels.node }} start unpinned, and can run on the exclusive CPUs of others.",
        _link("node", "node"),
        _LOGS,
    ),
    Alert(
        "NumawardEnforcementDrift",
        "max by (cluster, node) (max_over_time(numaward_enforcement_drifted_containers[3m])) > 0",
        "10m",
        "Cgroups keep differing from the agent's ledger.",
        "{{ $value }} of the containers on {{ $labels.node }} do not have the CPUs that the agent gave them.",
        _link("node", "node"),
        _LOGS,
    ),
)

ALERTS = (*_FINDINGS, *_ADMISSION, *_AGENTS, *_ENFORCEMENT)
