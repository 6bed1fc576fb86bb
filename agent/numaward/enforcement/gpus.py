"""The NUMA nodes of a container's GPUs. Empty: it has none. None: it has some, and nothing says where."""

from collections.abc import Iterable

from numaward.enforcement.containers import TrackedContainer
from numaward.model.decision import ContainerPlacement
from numaward.model.idset import EMPTY, IdSet
from numaward.model.machine import Machine
from numaward.model.pod import NVIDIA_GPU
from numaward.placement.state import NodeState
from numaward.state.agent import GPU_RESOURCES, gpus_of
from numaward.state.published import AllocatorState

_NVIDIA = NVIDIA_GPU.partition("/")[0]


def container_gpu_nodes(tracked: TrackedContainer, machine: Machine, ledger: AllocatorState) -> IdSet | None:
    listed = _listed_nodes(each for each in _listed(tracked, ledger) if each.name == tracked.container.name)
    named = tracked.container.gpus
    if listed or not named:
        return listed
    homes = {
        name.lower(): device.numa_node
        for device in machine.devices
        for name in (device.uuid, *device.mig_uuids)
        if name and device.numa_node is not None
    }
    # An index is no help: the driver's order need not be the bus's.
    if named.names and all(name.lower() in homes for name in named.names):
        return IdSet(homes[name.lower()] for name in named.names)
    if len(machine.numa_nodes) == 1:
        return IdSet(machine.numa_nodes)
    places = {gpu.numa_nodes for gpu in gpus_of(machine) if gpu.resource == NVIDIA_GPU}
    if not places and named.names == ("all",) and not named.minors:
        return EMPTY  # CUDA images say so, wherever they run
    return (places.pop() or None) if len(places) == 1 else None


def pod_gpu_nodes(tracked: TrackedContainer, ledger: AllocatorState) -> IdSet:
    """The NUMA nodes of the whole pod's GPUs: the kubelet also lists those of containers that are still to come."""
    return _listed_nodes(_listed(tracked, ledger)) or EMPTY


def kubelet_may_know_more(tracked: TrackedContainer, machine: Machine, ledger: AllocatorState) -> bool:
    """Whether to ask the kubelet again: its list is seconds old, and NRI shows only NVIDIA's GPUs."""
    node = ledger.kubelet and ledger.kubelet.node
    offers_devices = isinstance(node, NodeState) and bool(node.setup.devices)
    return offers_devices and len(machine.numa_nodes) > 1 and not container_gpu_nodes(tracked, machine, ledger)


def _listed(tracked: TrackedContainer, ledger: AllocatorState) -> tuple[ContainerPlacement, ...]:
    node, own = ledger.kubelet and ledger.kubelet.node, tracked.pod.ref
    if not isinstance(node, NodeState) or not node.held_devices:
        return ()
    pods = (pod for ref, pod in node.pods.items() if (ref.namespace, ref.name) == (own.namespace, own.name))
    return next((pod.containers for pod in pods), ())


def _listed_nodes(containers: Iterable[ContainerPlacement]) -> IdSet | None:
    places = [
        device.numa_nodes
        for each in containers
        for device in each.devices
        if device.resource in GPU_RESOURCES.values() or device.resource.startswith(f"{_NVIDIA}/")  # MIG, shares
    ]
    return IdSet.union(places) if all(places) else None
