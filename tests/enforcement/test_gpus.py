import pytest

from numaward.enforcement.booking import BookingContext, book
from numaward.enforcement.containers import Obstacle, TrackedContainer
from numaward.enforcement.gpus import container_gpu_nodes
from numaward.model.decision import ContainerPlacement, PlacedPod, PluginDevice
from numaward.model.idset import EMPTY, IdSet
from numaward.model.kubelet import Allocatable, KubeletFacts, PodResources
from numaward.model.machine import Device, DeviceKind
from numaward.model.pod import PodRef, Qos
from numaward.model.runtime import NamedGpus, RuntimeContainer, RuntimePod, RuntimeResources
from numaward.model.settings import DEFAULT_POLICY
from numaward.state.published import build_state
from tests.support.allocating import machine
from tests.support.enforcing import NODES

POD = RuntimePod("p", PodRef("shop", "train", "u1"), qos=Qos.GUARANTEED, totals=RuntimeResources(shares=2048))


def container(name="app", *gpus):
    return TrackedContainer(
        POD, RuntimeContainer(name, "p", name, resources=RuntimeResources(shares=1024), gpus=NamedGpus(gpus))
    )


def gpu_on(node):
    return Device(f"0000:0{node}:00.0", DeviceKind.GPU, node, 0x10DE, f"GPU-{node}", mig_uuids=(f"MIG-{node}",))


@pytest.mark.parametrize(
    ("homes", "names", "nodes"),
    [
        ([0, 1], [], EMPTY),
        ([0, 1], ["MIG-1"], IdSet([1])),
        ([0, 1], ["GPU-0", "GPU-1"], IdSet([0, 1])),
        ([0, 1], ["all"], None),
        ([1], ["0"], IdSet([1])),
        ([], ["all"], EMPTY),
        ([], ["GPU-1"], None),
    ],
)
def test_where_the_gpus_are_that_a_container_names(homes, names, nodes):
    host = machine(*map(gpu_on, homes))
    state = build_state(host, DEFAULT_POLICY, KubeletFacts(present=False), None, ())
    assert container_gpu_nodes(container("app", *names), host, state) == nodes


def booked(name, gpu_nodes):
    gpu = PluginDevice("amd.com/gpu", "card1", gpu_nodes)
    listed = PlacedPod(
        PodRef("shop", "train"), (ContainerPlacement("first"), ContainerPlacement("app", devices=(gpu,)))
    )
    kubelet = KubeletFacts(present=True, resources=PodResources(Allocatable(EMPTY, (gpu,)), (listed,)))
    state = build_state(machine(), DEFAULT_POLICY, kubelet, None, ())
    return book(state, BookingContext(machine(), [], 0, lambda: "id"), container(name))[1]


@pytest.mark.parametrize("name", ["first", "app"])
def test_the_kubelets_list_draws_the_whole_pod_to_its_gpu(name):
    assert booked(name, IdSet([1])).cpus <= NODES[1]


def test_a_listed_gpu_without_a_node_leaves_its_container_unpinned():
    assert booked("app", EMPTY).obstacle is Obstacle.GPU_UNKNOWN
