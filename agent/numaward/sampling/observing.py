"""Reads what only diagnosis needs, beside a sample. A cheap signal decides where the dearer files are read."""

from numaward.host import power, scheduler
from numaward.host.cgroup.memory import read_huge_pages, read_memory_use
from numaward.host.proc import kernel, vmstat
from numaward.host.proc.host_threads import read_host_threads
from numaward.host.proc.interrupts import read_interrupts, read_softirqs
from numaward.host.root import Root
from numaward.model.idset import IdSet
from numaward.model.observation import MemoryUse, Observation, PlacementFacts
from numaward.model.pod import Qos
from numaward.model.samples import CgroupSample, NodeSample
from numaward.sampling.pacing import giving_way
from numaward.sampling.threads import workloads


def observe(root: Root, sample: NodeSample, placement: PlacementFacts, *, host_threads: bool) -> Observation:
    machine, release, confined = sample.machine, kernel.read_release(root), _confined(sample)
    maybe_pinned = IdSet.union(group.cpus for group in confined if group.cpus)
    return Observation(
        sample,
        boot_id=kernel.read_boot_id(root),
        kernel_release=release,
        bandwidth_slice_us=kernel.read_bandwidth_slice(root),
        placement=placement,
        memory=_memory(root, sample),
        huge_pages=_huge_pages(root, sample),
        paging=vmstat.read_paging(root),
        interrupts=read_interrupts(root),
        softirqs=read_softirqs(root) if maybe_pinned else {},
        heat={cpu: heat for cpu in machine.online_cpus if (heat := power.read_heat(root, cpu))},
        frequencies={cpu: found for cpu in machine.online_cpus if (found := power.read_frequency(root, cpu))},
        idle_states={cpu: power.read_idle_states(root, cpu) for cpu in maybe_pinned},
        unbalanced_cpus=machine.isolated_cpus | scheduler.read_partitioned_cpus(root, sample.mounts, confined),
        bpf_scheduler=scheduler.read_bpf_scheduler(root, release),
        host_threads=read_host_threads(root) if host_threads else None,
    )


def _confined(sample: NodeSample) -> list[CgroupSample]:
    """The containers that may be pinned, judged by cgroups alone, so that a snapshot records what its replay reads."""
    online = sample.machine.online_cpus
    shared = {each.cgroup.cpus for pod in sample.pods if pod.qos is not Qos.GUARANTEED for each in pod.containers}
    return [
        each.cgroup
        for pod in sample.pods
        for each in pod.containers
        if pod.qos is Qos.GUARANTEED and each.cgroup.cpus != online and each.cgroup.cpus not in shared
    ]


def _memory(root: Root, sample: NodeSample) -> dict[str, MemoryUse]:
    if not (mounts := sample.mounts):
        return {}
    everywhere = IdSet(node for node, figures in sample.numa_nodes.items() if figures.total_bytes != 0)
    balancing = bool(sample.balancing.mode)
    # A pod's own limit matters only once something below it has stalled.
    pods = [pod.cgroup for pod in sample.pods if pod.cgroup and pod.cgroup.memory_pressure.waiting_us]
    return {
        group.path: read_memory_use(
            root, mounts, group, bound=bool(group.mems and not everywhere <= group.mems), balancing=balancing
        )
        for group in giving_way([*workloads(sample), *pods])
    }


def _huge_pages(root: Root, sample: NodeSample) -> dict[str, dict[int, int]]:
    machine, mounts = sample.machine, sample.mounts
    pools = [machine.huge_pages, *(node.huge_pages for node in machine.numa_nodes.values())]
    sizes = {size for pool in pools for size, count in pool.items() if count}
    if not root.live and not any(pools):  # a copy may lack the pools' files
        sizes = {2 << 20, 1 << 30}
    if not (mounts and sizes and len(machine.numa_nodes) > 1):
        return {}
    found = ((group.path, read_huge_pages(root, mounts, group.path, sizes)) for group in workloads(sample))
    return {path: held for path, held in found if held}
