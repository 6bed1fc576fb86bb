"""A node during a plan: the scheduler's totals for it, and its kubelet's state where that is known."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace

from numaward.model.cluster.constraints import Constraints, Node
from numaward.model.cluster.queues import to_count
from numaward.model.decision import Decision
from numaward.model.pod import CPU, MEMORY, PODS, Amounts, Container, Pod, Resources
from numaward.model.quantity import Quantity
from numaward.model.settings import KubeletSettings
from numaward.placement import capacity
from numaward.placement.state import NodeState

Counts = Mapping[str, int]  # millicores of CPU, and whole units of the rest
Qualify = Callable[[Decision, NodeState, Pod], Decision]  # adds the doubts that depend on how the node was read

# What LeastAllocated and MostAllocated count for a container without a request.
_NON_ZERO_REQUESTS = {CPU: Quantity(100), MEMORY: Quantity.of(200 << 20)}


@dataclass(frozen=True, eq=False)
class Shape:
    """All that the scheduler and the kubelet look at in a pod. Pods that are alike share one."""

    pod: Pod
    constraints: Constraints
    requests: Counts  # without zeros, and with one of `pods`
    scored: Counts  # CPU and memory, with a default for a missing request


@dataclass(frozen=True)
class Host:
    node: Node
    allocatable: Counts
    requested: Counts = field(default_factory=dict)
    scored: Counts = field(default_factory=dict)
    kubelet: NodeState | None = None
    qualify: Qualify | None = None

    def charged(self, requests: Counts, scored: Counts, kubelet: NodeState | None) -> Host:
        requested, scored = _sum(self.requested, requests), _sum(self.scored, scored)
        return Host(self.node, self.allocatable, requested, scored, kubelet, self.qualify)


def shape_of(pod: Pod, constraints: Constraints) -> Shape:
    def with_non_zero_requests(container: Container) -> Container:
        return replace(container, resources=Resources({**_NON_ZERO_REQUESTS, **container.resources.requests}))

    scored = counts(replace(pod, containers=tuple(map(with_non_zero_requests, pod.containers))).effective_request)
    requests = {name: size for name, size in counts(pod.effective_request).items() if size}
    return Shape(pod, constraints, {PODS: 1} | requests, {name: scored[name] for name in _NON_ZERO_REQUESTS})


def host_without_kubelet(node: Node) -> Host:
    return Host(node, {PODS: KubeletSettings().max_pods} | counts(node.allocatable))


def host_with_kubelet(name: str, manifest: Node | None, kubelet: NodeState, qualify: Qualify | None = None) -> Host:
    """A host with a known kubelet. A Node manifest's allocatable was published by it, and so overrides ours."""
    well_known = {"kubernetes.io/hostname": name, "kubernetes.io/os": "linux"}
    node = manifest or Node(name, has_manifest=False)
    allocatable = {**kubelet.setup.allocatable, **node.allocatable}
    node = replace(
        node,
        labels={**well_known, **node.labels},
        allocatable=allocatable,
        memory_bytes=node.memory_bytes or kubelet.setup.view.memory_bytes,
    )
    kubelet = replace(kubelet, setup=replace(kubelet.setup, allocatable=allocatable))
    return recounted(Host(node, counts(allocatable), qualify=qualify), kubelet)


def recounted(host: Host, kubelet: NodeState) -> Host:
    """The host with its totals summed from the kubelet's pods. A pod of unknown requests counts what it holds."""
    host = replace(host, requested={}, scored={}, kubelet=kubelet)
    for pod in kubelet.pods.values():
        held = counts({name: capacity.requested([pod], name) for name in host.allocatable})
        host = host.charged(
            held, {name: held[name] or size for name, size in counts(_NON_ZERO_REQUESTS).items()}, kubelet
        )
    return host


def counts(amounts: Amounts) -> dict[str, int]:
    return {name: to_count(name, size) for name, size in amounts.items()}


def _sum(first: Counts, second: Counts) -> Counts:
    return {**first, **{name: first.get(name, 0) + size for name, size in second.items()}}
