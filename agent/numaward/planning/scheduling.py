"""Sends pods to nodes in order: running pods, DaemonSets, pods with `nodeName`, then the rest by priority and age."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace

from numaward.model.cluster.constraints import Constraints, Scoring, Toleration
from numaward.model.cluster.plan import Admission, Placement, Trap
from numaward.model.cluster.workloads import Workload
from numaward.model.gaps import Gap
from numaward.planning import filters, kubelets
from numaward.planning.cluster import Cluster
from numaward.planning.hosts import Host, Shape, recounted, shape_of
from numaward.planning.numa_zones import too_large, zones_of

Progress = Callable[[int, int], None]  # pods done, of how many

_DAEMON_TOLERATIONS = tuple(  # as AddOrUpdateDaemonPodTolerations adds them
    Toleration(f"node.kubernetes.io/{condition}", exists=True, effect=effect)
    for effect, conditions in (
        ("NoExecute", ("not-ready", "unreachable")),
        ("NoSchedule", ("disk-pressure", "memory-pressure", "pid-pressure", "unschedulable")),
    )
    for condition in conditions
)


class Schedule:
    """Places the workloads, which are given oldest first."""

    def __init__(
        self, admitted: Mapping[Workload, Admission], hosts: Sequence[Host], scoring: Scoring, progress: Progress
    ) -> None:
        self._cluster = Cluster(hosts, scoring)
        self._shapes = _shapes(admitted)
        self._empty_zones = [
            (host.node, host.kubelet.setup.policy.pod_scope, zones_of(host.kubelet.emptied()))
            for host in hosts
            if host.kubelet
        ]
        self._traps: dict[Shape, Trap | None] = {}
        self.placements = self._charge_running([each for each in admitted if _is_running(each)])

        def turn(workload: Workload) -> tuple[bool, bool, int]:
            return workload.replicas is not None, not workload.constraints.node_name, -admitted[workload].priority

        waiting = sorted((each for each in admitted if each not in self.placements), key=turn)
        done, total = 0, sum(len(self._daemon_nodes(w)) if w.replicas is None else w.replicas for w in waiting)
        for workload in waiting:
            self.placements[workload] = []
            for placement in self._replicas(self._cluster, workload, workload.replicas):
                self.placements[workload].append(placement)
                progress(done := done + 1, total)

    def scaled(self, workload: Workload, replicas: int) -> list[Placement]:
        """The placements if this workload alone were scaled, after everything has been placed."""
        placed = self.placements[workload]
        return [*placed[:replicas], *self._replicas(self._cluster.copy(), workload, max(0, replicas - len(placed)))]

    def too_large(self, workload: Workload) -> Trap | None:
        shape = self._shapes[workload]
        if shape not in self._traps:
            pod = shape.constraints
            allowed = [
                (pod_scope, zones)
                for node, pod_scope, zones in self._empty_zones
                if (node.name == pod.node_name if pod.node_name else not filters.exclusion(node, pod))
            ]
            self._traps[shape] = too_large(shape.pod, allowed)
        return self._traps[shape]

    def _replicas(self, cluster: Cluster, workload: Workload, count: int | None) -> Iterator[Placement]:
        shape = self._shapes[workload]
        place = cluster.bind if shape.constraints.node_name else cluster.schedule
        if count is None:
            return (cluster.run_daemon(shape, index) for index in self._daemon_nodes(workload))
        return (place(shape) for _ in range(count))

    def _daemon_nodes(self, workload: Workload) -> list[int]:
        pod = self._shapes[workload].constraints
        nodes = enumerate(host.node for host in self._cluster.hosts)
        return [index for index, node in nodes if pod.node_name in ("", node.name) and not filters.exclusion(node, pod)]

    def _charge_running(self, running: Sequence[Workload]) -> dict[Workload, list[Placement]]:
        """Charges the pods that already run to their nodes, and refuses none. A snapshot may know their CPUs."""
        cluster, charged = self._cluster, {}
        by_node: dict[str, list[Workload]] = {name: [] for name in cluster.positions}
        for workload in running:
            by_node.setdefault(workload.constraints.node_name, []).append(workload)
        for name, residents in by_node.items():
            if (index := cluster.positions.get(name)) is None:
                elsewhere = Placement(name, True, unchecked=(Gap("node_not_given", name),))
                charged.update({each: [elsewhere] for each in residents})
                continue
            host = cluster.hosts[index]
            held = {each: found for each in residents if (found := kubelets.find_running(host, each.pod.ref))}
            if host.kubelet:
                known = {f.ref: replace(f, requests=self._shapes[w].pod.effective_request) for w, f in held.items()}
                host = recounted(host, replace(host.kubelet, pods={**host.kubelet.pods, **known}))
            host = kubelets.with_unknown_requests(host)
            for workload in residents:
                if workload in held:
                    placement = Placement(name, True, containers=held[workload].containers)
                else:
                    placement, host = kubelets.charge_running(host, self._shapes[workload], workload.pod.ref)
                charged[workload] = [placement]
            cluster.replace_host(index, host)
        return charged


def _is_running(workload: Workload) -> bool:
    return workload.kind == "Pod" and workload.started and bool(workload.constraints.node_name)


def _shapes(admitted: Mapping[Workload, Admission]) -> dict[Workload, Shape]:
    known: dict[tuple[str, Constraints], Shape] = {}
    shapes = {}
    for workload, admission in admitted.items():
        pod, constraints = admission.pod, admission.constraints
        if workload.replicas is None:
            constraints = replace(constraints, tolerations=constraints.tolerations + _DAEMON_TOLERATIONS)
        key = repr((pod.containers, pod.resources, pod.overhead)), constraints
        if key not in known:
            known[key] = shape_of(pod, constraints)
        shapes[workload] = known[key]
    return shapes
