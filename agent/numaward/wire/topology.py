"""A machine, to protobuf."""

from numaward.model.machine import Device, DeviceKind, Machine, NumaNode
from numaward.v1 import agent_pb2 as pb
from numaward.wire.decisions import encode_ids

_KINDS = {DeviceKind.GPU: pb.DEVICE_KIND_GPU, DeviceKind.NIC: pb.DEVICE_KIND_NIC}


def encode_topology(machine: Machine) -> pb.Topology:
    return pb.Topology(
        online_cpus=str(machine.online_cpus),
        offline_cpus=str(machine.offline_cpus),
        isolated_cpus=str(machine.isolated_cpus),
        sockets=map(str, machine.sockets),
        cores=map(str, machine.cores),
        l3_caches=map(str, machine.l3_caches),
        numa_nodes=[_encode_node(node) for _, node in sorted(machine.numa_nodes.items())],
        devices=map(_encode_device, machine.devices),
        cpu_model=machine.cpu_model,
        memory_bytes=machine.memory_bytes,
    )


def _encode_node(node: NumaNode) -> pb.NumaNode:
    return pb.NumaNode(
        id=node.id,
        cpus=str(node.cpus),
        memory_bytes=node.memory_bytes,
        huge_pages=node.huge_pages,
        distances=node.distances,
    )


def _encode_device(device: Device) -> pb.Device:
    return pb.Device(
        address=device.address,
        kind=_KINDS[device.kind],
        numa_node=device.numa_node,
        near_cpus=encode_ids(device.near_cpus),
        vendor_id=device.vendor_id,
        interfaces=device.interfaces,
        physical_function=device.physical_function,
        uuid=device.uuid,
        model=device.model,
        nvlink_peers=device.nvlink_peers,
        mig_uuids=device.mig_uuids,
    )
