"""A node's summary, to protobuf and back."""

from numaward.model.samples import KubeletSummary
from numaward.model.summary import NodeSummary
from numaward.v1 import agent_pb2 as pb


def encode_summary(summary: NodeSummary) -> pb.NodeSummary:
    return pb.NodeSummary(
        cpu_count=summary.cpus,
        numa_node_count=summary.numa_nodes,
        gpu_count=summary.gpus,
        kubelet=pb.KubeletSummary(**summary.kubelet._asdict()) if summary.kubelet else None,
        free_exclusive_cpus=summary.free_exclusive_cpus,
        largest_pod_cpus=summary.largest_pod_cpus,
    )


def decode_summary(status: pb.GetStatusResponse) -> NodeSummary:
    node = status.node
    kubelet = KubeletSummary(*(getattr(node.kubelet, name) for name in KubeletSummary._fields))
    return NodeSummary(
        cpus=node.cpu_count,
        numa_nodes=node.numa_node_count,
        gpus=node.gpu_count,
        kubelet=kubelet if node.HasField("kubelet") else None,
        free_exclusive_cpus=node.free_exclusive_cpus if node.HasField("free_exclusive_cpus") else None,
        largest_pod_cpus=node.largest_pod_cpus if node.HasField("largest_pod_cpus") else None,
        agent_version=status.version,
        problems=tuple(filter(None, (status.placement_problem, status.ledger_problem, *status.warnings))),
    )
