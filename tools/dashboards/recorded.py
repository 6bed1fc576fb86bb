"""The recording rules, in the order in which they build on each other.

Every aggregation keeps `cluster`, which may be absent. A series that lacks `namespace`, `pod` or `container` may carry
the agent's, so nothing here tells levels apart by a missing label.
"""

from __future__ import annotations

from numaward.model.findings import Rule

TOP = 25  # rows in a ranking, for each cluster
AGENTS_UP = 'up{job="numaward"}'

# Host interference is found for containers too, but its cause and its cure are the node's.
NODE_RULES = (
    *(Rule.NUMA_NODE_FULL, Rule.SHARED_POOL_SQUEEZED, Rule.HOST_INTERFERENCE, Rule.DIRECT_RECLAIM),
    *(Rule.COMPACTION_STALLS, Rule.NUMA_BALANCING, Rule.TLB_SHOOTDOWNS, Rule.BPF_SCHEDULER),
    *(Rule.THERMAL_THROTTLING, Rule.LOW_FREQUENCY),
)

RECORDED: dict[str, str] = {}


def _record(name: str, expression: str) -> str:
    RECORDED[name] = expression
    return name


def _worst(expression: str) -> str:
    return f"topk by (cluster) ({TOP}, {expression})"


def _owners_owner(kind: str, family: str, label: str) -> str:
    """For the pods of a ReplicaSet or Job, what controls that."""
    pods = f'kube_pod_owner{{owner_is_controller="true", owner_kind="{kind}"}}'
    return f"""\
group by (cluster, namespace, pod, {label}) (label_replace({pods}, "{label}", "$1", "owner_name", "(.*)"))
* on (cluster, namespace, {label}) group_left (owner_kind, owner_name)
topk by (cluster, namespace, {label}) (1, {family}{{owner_is_controller="true"}})"""


def _or_zero(expression: str) -> str:
    return f"{expression}\nor 0 * {AGENTS}"


# One series for each pod

_POD = "cluster, node, namespace, pod"
_PODS = f"group by ({_POD}) (numaward_pod_cpu_usage_seconds_total or numaward_container_cpu_usage_seconds_total)"
_OWNERS = f"""\
{_owners_owner("ReplicaSet", "kube_replicaset_owner", "replicaset")}
or on (cluster, namespace, pod)
{_owners_owner("Job", "kube_job_owner", "job_name")}
or on (cluster, namespace, pod)
kube_pod_owner{{owner_is_controller="true", owner_kind!="Node"}}"""

WORKLOAD_OF = _record(
    "pod:numaward_workload:info",
    f"""\
{_PODS}
* on (cluster, namespace, pod) group_left (workload)
topk by (cluster, namespace, pod) (1, label_join(
{_OWNERS},
"workload", "/", "owner_kind", "owner_name"))
or on ({_POD})
label_replace({_PODS}, "workload", "Pod/$1", "pod", "(.*)")""",
)


def with_workload(expression: str, selector: str = "") -> str:
    """Adds the `workload` label. Around a restart of Prometheus a pod can have two, which would fail the join."""
    return f"({expression})\n* on ({_POD}) group_left (workload)\ntopk by ({_POD}) (1, {WORKLOAD_OF}{selector})"


def throttled_share(level: str, selector: str, window: str) -> str:
    """Of all periods on the clock. The share of active periods looks frightening on an idle container."""
    periods = f"rate(numaward_{level}_cpu_throttled_periods_total{selector}[{window}])"
    return f"{periods} * numaward_{level}_cpu_period_seconds{selector}"


# A few series for each node

LARGEST_POD = _record(
    "node_resource:numaward_largest_aligned_pod:max",
    """\
max by (cluster, node, resource) (
label_replace(numaward_largest_aligned_pod_cpus, "resource", "cpu", "", "") or numaward_largest_aligned_pod_devices)""",
)
FRAGMENTED = _record(
    "node_resource:numaward_free_beyond_largest_pod:sum",
    f"""\
sum by (cluster, node, resource) (max by (cluster, node, resource, numa_node) (
label_replace(numaward_numa_free_exclusive_cpus, "resource", "cpu", "", "") or numaward_numa_free_devices))
- {LARGEST_POD}""",
)

# The kubelet makes a reason's series at its first rejection, and increase() cannot see that step.
_REJECTED = """\
(kubelet_admission_rejections_total unless kubelet_admission_rejections_total offset 10m)
and on (cluster, job, instance) (up offset 10m == 1)
or increase(kubelet_admission_rejections_total[10m])"""
REJECTIONS = _record(
    "node_reason:numaward_kubelet_rejections:increase10m",
    f"""\
max by (cluster, node, reason) (label_replace(label_join(
{_REJECTED},
"node", " ", "node", "instance"), "node", "$1", "node", " ?([^ ]*).*"))""",  # `node`, or else `instance`
)

# A number of series for each cluster that does not grow with it: all that the fleet dashboard reads

_SERIOUS = 'numaward_findings{severity!="info"}'
_OF_PODS = f'numaward_findings{{severity!="info", rule!~"{"|".join(NODE_RULES)}"}}'

AGENTS = _record("cluster:numaward_agents:count", f"sum by (cluster) (max by (cluster, node) ({AGENTS_UP}))")
AGENTS_WANTED = _record(
    "cluster:numaward_agents_wanted:sum",
    """\
sum by (cluster) (max by (cluster, namespace, daemonset) (
kube_daemonset_status_desired_number_scheduled{daemonset=~".*numaward.*"}))""",
)
SICK_NODES = _record(
    "cluster:numaward_nodes_with_findings:count",
    _or_zero(f"count by (cluster) (group by (cluster, node) ({_SERIOUS}))"),
)
SICK_PODS = _record(
    "cluster:numaward_pods_with_findings:count", _or_zero(f"count by (cluster) (group by ({_POD}) ({_OF_PODS}))")
)
FINDINGS_BY_RULE = _record("cluster_rule:numaward_findings:count", f"count by (cluster, rule) ({_SERIOUS})")
UNMEASURED_BY_RULE = _record(
    "cluster_rule:numaward_nodes_unmeasured:count",
    "sum by (cluster, rule) (numaward_rule_unmeasured_subjects > bool 0)",
)
REJECTIONS_BY_REASON = _record(
    "cluster_reason:numaward_kubelet_rejections:increase10m", f"sum by (cluster, reason) ({REJECTIONS})"
)
WORST_NODES = _record("node:numaward_findings:top", _worst(f"count by (cluster, node) ({_SERIOUS})"))
WORST_WORKLOADS = _record(
    "workload_rule:numaward_pods_with_findings:top",
    _worst(
        f"count by (cluster, namespace, workload, rule) (\n{with_workload(f'group by ({_POD}, rule) ({_OF_PODS})')})"
    ),
)
MOST_THROTTLED = _record(
    "workload:numaward_throttled_ratio:top",
    _worst(f"max by (cluster, namespace, workload) (\n{with_workload(throttled_share('container', '', '5m'))}) > 0"),
)
MOST_REJECTING = _record("node_reason:numaward_kubelet_rejections:top", _worst(f"{REJECTIONS} > 0"))
MOST_FRAGMENTED = _record(
    "node_resource:numaward_free_beyond_largest_pod:top", f"topk by (cluster, resource) ({TOP}, {FRAGMENTED})"
)
