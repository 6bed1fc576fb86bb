"""Which nodes and workloads hurt. It reads only recorded series whose number does not grow with the fleet."""

from __future__ import annotations

from dashboards import recorded
from dashboards.model import TO_NODE, TO_WORKLOAD, Board, Choice, Graph, Need, Query, Stat, Table, chosen
from dashboards.recorded import TOP

_HERE = chosen("cluster")

_SUMMARY = (
    Stat(
        "Pods with findings",
        "Pods with a warning or a severe finding in the latest diagnosis. If this rose with your latency, read on.",
        (Query(f"sum({recorded.SICK_PODS}{_HERE})"),),
    ),
    Stat(
        "Nodes with findings",
        "Nodes with such a finding, about a pod or themselves. Many pods on few nodes point at the nodes.",
        (Query(f"sum({recorded.SICK_NODES}{_HERE})"),),
    ),
    Stat(
        "Agents",
        "Nothing is found on a node whose agent does not answer. The number wanted comes from kube-state-metrics.",
        (
            Query(f"sum({recorded.AGENTS}{_HERE})", "answering"),
            Query(f"sum({recorded.AGENTS_WANTED}{_HERE})", "wanted", Need.KUBE_STATE_METRICS),
        ),
        width=12,
    ),
    Graph(
        "Findings by rule",
        "Warnings and severe findings. Look for the rule that stepped up when the trouble began.",
        (Query(f"sum by (rule) ({recorded.FINDINGS_BY_RULE}{_HERE})", "{{rule}}"),),
        width=24,
        empty="No findings",
    ),
)

_RANKINGS = (
    Table(
        "Workloads with findings",
        f"The {TOP} with the most pods affected, at the end of the time range. If most replicas share a finding, change"
        " the manifest; if one has it, look at its node. Without kube-state-metrics each pod is its own workload.",
        (Query(f"{recorded.WORST_WORKLOADS}{_HERE}"),),
        empty="No findings",
        columns=("namespace", "workload", "rule"),
        value="pods",
        jumps=(TO_WORKLOAD,),
    ),
    Table(
        "Nodes with the most findings",
        f"The worst {TOP}, at the end of the time range. Click one to see its NUMA nodes, pools and pods.",
        (Query(f"{recorded.WORST_NODES}{_HERE}"),),
        empty="No findings",
        columns=("node",),
        value="findings",
        jumps=(TO_NODE,),
    ),
    Table(
        "Most throttled workloads",
        "The worst container's share of all CFS periods on the clock in which it ran out of quota, over five minutes."
        " Under 1% is rare bursts; from 5% it is a finding.",
        (Query(f"{recorded.MOST_THROTTLED}{_HERE}"),),
        unit="percentunit",
        empty="Nothing is throttled",
        columns=("namespace", "workload"),
        value="throttled",
        jumps=(TO_WORKLOAD,),
    ),
    Table(
        "Rules that cannot be measured",
        "Nodes on which a rule lacks its input for at least one workload. There, its silence proves nothing."
        " `numaward diagnose --verbose` says what is missing.",
        (Query(f"{recorded.UNMEASURED_BY_RULE}{_HERE}"),),
        columns=("rule",),
        value="nodes",
    ),
)

_ADMISSION = (
    Graph(
        "Pods rejected by kubelets",
        "Rejections in the ten minutes before each point. A controller replaces a rejected pod, and the scheduler may"
        " send it to the same node again, so one misfit makes a storm.",
        (Query(f"sum by (reason) ({recorded.REJECTIONS_BY_REASON}{_HERE})", "{{reason}}", Need.KUBELET_METRICS),),
        width=8,
        empty="No rejections, or kubelets are not scraped",
    ),
    Table(
        "Nodes that reject pods",
        "Rejections in the last ten minutes. With TopologyAffinityError, look for the node in the next table.",
        (Query(f"{recorded.MOST_REJECTING}{_HERE}", needs=Need.KUBELET_METRICS),),
        width=8,
        empty="No rejections, or kubelets are not scraped",
        columns=("node", "reason"),
        value="pods",
        jumps=(TO_NODE,),
    ),
    Table(
        "Fragmented nodes",
        "Free CPUs or devices that the scheduler counts, but that one aligned pod cannot get. An empty node with two"
        " sockets has half of them here: it matters only beside rejections.",
        (Query(f"{recorded.MOST_FRAGMENTED}{_HERE}"),),
        width=8,
        columns=("node", "resource"),
        value="out of reach",
        jumps=(TO_NODE,),
    ),
)

FLEET = Board(
    "fleet",
    "Which nodes and workloads hurt",
    (Choice("cluster", recorded.AGENTS),),
    {"Is anything wrong?": _SUMMARY, "Where?": _RANKINGS, "Are pods being rejected?": _ADMISSION},
)
