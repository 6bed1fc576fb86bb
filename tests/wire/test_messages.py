from datetime import UTC, datetime

import pytest

from numaward.host.example import example_root
from numaward.host.topology import read_machine
from numaward.model.allocation import Allocation, Holder, HolderKind, ListedAllocation, ProcessId
from numaward.model.decision import Cause, CauseCode, ContainerPlacement, Decision, MemoryBlock, PluginDevice
from numaward.model.gaps import Gap
from numaward.model.idset import EMPTY, IdSet
from numaward.model.pod import ContainerKind, Pod, PodRef
from numaward.v1 import agent_pb2 as pb
from numaward.wire.allocations import decode_allocation, encode_allocation
from numaward.wire.decisions import decode_decision, encode_decision
from numaward.wire.topology import encode_topology

NODE_0 = IdSet([0])
CONTAINERS = (
    ContainerPlacement("setup", ContainerKind.INIT),
    ContainerPlacement("proxy", ContainerKind.SIDECAR, devices=(PluginDevice("a.io/fuse", "fuse0"),)),
    ContainerPlacement(
        "app",
        cpus=IdSet.parse("2-5,8"),
        memory=(MemoryBlock("hugepages-1Gi", 1 << 40, NODE_0),),
        devices=(PluginDevice("nvidia.com/gpu", "GPU-0", NODE_0),),
        numa_nodes=NODE_0,
    ),
)


@pytest.mark.parametrize(
    "decision",
    [
        Decision(
            True,
            IdSet.parse("0-1"),
            CONTAINERS,
            unchecked=(Gap("a_newer_code", sentence="One."),),
            allocation_id="a1",
            enforced=True,
        ),
        Decision(False, EMPTY, reason="OutOfcpu", message="too big", cause=Cause(CauseCode.INSUFFICIENT, "cpu", "app")),
        Decision(False, EMPTY, reason="invalid", cause=Cause(CauseCode.INVALID)),
    ],
)
def test_a_decision_survives_the_trip(decision):
    assert decode_decision(encode_decision(decision)) == decision


def test_a_newer_agents_cause_does_not_break_an_older_command():
    decision = decode_decision(pb.Decision(reason="OutOfcpu", cause=pb.Cause(code="not_invented_yet")))
    assert (decision.reason, decision.cause) == ("OutOfcpu", None)


def test_an_allocation_is_listed_with_its_holder_and_times():
    pod, holder = PodRef("shop", "api", "u1"), Holder(HolderKind.PROCESS, ProcessId("boot", 42, 7))
    held = Allocation("a1", pod, Pod(pod, ()), CONTAINERS, holder, created_at=86400.25, expires_at=86460)
    times = datetime(1970, 1, 2, 0, 0, 0, 250_000, UTC).timestamp(), datetime(1970, 1, 2, 0, 1, tzinfo=UTC).timestamp()
    expected = ListedAllocation("a1", pod, CONTAINERS, HolderKind.PROCESS, 42, *times)
    assert decode_allocation(encode_allocation(held)) == expected


def test_node_zero_is_told_from_unknown():
    topology = encode_topology(read_machine(example_root()))
    gpu = next(device for device in topology.devices if device.address == "0000:1b:00.0")
    assert (gpu.kind, gpu.numa_node) == (pb.DEVICE_KIND_GPU, 0)
    assert gpu.HasField("numa_node")
    assert not gpu.HasField("uuid")
    assert dict(topology.numa_nodes[1].distances) == {0: 21, 1: 10}
    assert dict(topology.numa_nodes[1].huge_pages) == {2 << 20: 1024, 1 << 30: 4}
