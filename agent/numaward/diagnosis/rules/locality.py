"""The rules about NUMA: where a container's memory and devices lie, and whether a node has room."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace

from numaward.diagnosis import remedies
from numaward.diagnosis.cases import Case, Scene
from numaward.diagnosis.verdicts import Found, Outcome, RuledOut, Unknown, graded, known, percent, reaches, size
from numaward.model.findings import Advice, NodePresence, Rule, Severity
from numaward.model.idset import IdSet
from numaward.model.machine import DeviceKind, Machine, NumaNodeKind
from numaward.model.observation import KubeletChange
from numaward.model.samples import NumaMemory

_NODE_FILE = "/sys/devices/system/node/node{}/{}"
_ONE_NODE = "the machine shows one NUMA node, and a virtual machine can hide more"
_LITTLE_MEMORY = RuledOut("it has little anonymous memory")
_NEAR_ITS_LIMIT = 0.9
_KIND_NAMES = {
    NumaNodeKind.GPU_MEMORY: "a GPU's memory",
    NumaNodeKind.CXL: "CXL memory",
    NumaNodeKind.PERSISTENT_MEMORY: "persistent memory",
    NumaNodeKind.MEMORY_TIER: "a slower tier",
}


def local_nodes(machine: Machine, cpus: IdSet) -> IdSet:
    """The nodes of these CPUs, and for a node without memory the nearest with some."""
    nodes = set(machine.nodes_of(cpus))
    for node in [machine.numa_nodes[each] for each in nodes]:
        if node.memory_bytes == 0 and node.distances:
            away = {
                each.id: node.distances.get(each.id, 255) for each in machine.numa_nodes.values() if each.memory_bytes
            }
            nodes |= {each for each, distance in away.items() if distance == min(away.values())}
    return IdSet(nodes)


def remote_nodes(machine: Machine, cpus: IdSet) -> IdSet:
    """The nodes of other CPUs. A node without CPUs is far from everyone, and is judged apart."""
    return machine.nodes_of(machine.online_cpus) - local_nodes(machine, cpus)


def private_memory(memory: NumaMemory) -> Mapping[int, int]:
    """Anonymous and shared memory, by node. Unlike the page cache, it cannot be dropped and read again nearby."""
    if not any(memory.shared.values()):
        return memory.anon
    return {node: held + memory.shared.get(node, 0) for node, held in memory.anon.items()}


def remote_share(held: Mapping[int, int], remote: IdSet) -> float | None:
    """The share of memory on these nodes, or None for a workload that may run on every node with CPUs and memory."""
    if not any(node in remote for node in held):
        return None
    return _bytes_on(held, remote) / (sum(held.values()) or 1)


def _bytes_on(held: Mapping[int, int], nodes: IdSet) -> int:
    return sum(amount for node, amount in held.items() if node in nodes)


def _is_notable(scene: Scene, held: Mapping[int, int], nodes: IdSet, total: int | None = None) -> bool:
    there, thresholds = _bytes_on(held, nodes), scene.thresholds
    return there >= thresholds.min_memory_bytes and reaches(
        there / (total or sum(held.values())), thresholds.remote_ratio
    )


def remote_memory(case: Case) -> Outcome:
    scene, anon = case.scene, _anon(case)
    local, away, total = (
        local_nodes(scene.machine, case.cpus),
        remote_nodes(scene.machine, case.cpus),
        sum(anon.values()),
    )
    remote, share = _bytes_on(anon, away), remote_share(anon, away)
    if share is None:
        return RuledOut("it may run on every node that has CPUs, so the rule does not apply")
    if not _is_notable(scene, anon, away):
        if isinstance(remote_huge_pages(case), Found):
            raise Unknown(f"what is remote is its huge pages, which {Rule.REMOTE_HUGE_PAGES} judges")
        cache = case.group.memory.file
        if _is_notable(scene, cache, away, sum(case.group.memory.anon.values()) + sum(cache.values())):
            raise Unknown("much of its page cache is remote, and how often it reads that cannot be seen")
        return RuledOut("little of its memory is remote")
    far = IdSet(node for node, held in anon.items() if held and node in away)
    kind = "anonymous and shared" if any(case.group.memory.shared.values()) else "anonymous"
    summary = (
        f"{percent(share)} of its {kind} memory ({size(remote)} of {size(total)}) lies on NUMA node "
        f"{far}, and its CPUs are on node {scene.machine.nodes_of(case.cpus)}"
    )
    evidence: dict[str, float | str] = {"remote_ratio": share, "remote_bytes": remote}
    evidence |= {"local_bytes": total - remote, "cpus": str(case.cpus)}
    if case.group.memory.file:
        evidence["remote_page_cache_bytes"] = _bytes_on(case.group.memory.file, away)
    if distance := (scene.machine.numa_nodes[local.lowest].distances or {}).get(far.lowest) if local else None:
        evidence["distance"] = distance
    severity = graded(share, scene.thresholds.remote_severe_ratio)
    sources = (case.file("memory", "memory.numa_stat"), case.cpuset_file)
    return Found(severity, remote, summary, evidence, sources, _keep_local(case, local), _numa_map(case))


def remote_huge_pages(case: Case) -> Outcome:
    scene = _several_nodes(case.scene)
    away = remote_nodes(scene.machine, case.cpus)
    if not away:
        return RuledOut("it may run on every node that has CPUs, so the rule does not apply")
    if (held := scene.window.after.huge_pages.get(case.group.path)) is None:
        pools = (scene.machine.huge_pages, *(node.huge_pages for node in scene.machine.numa_nodes.values()))
        if any(count for pool in pools for count in pool.values()):
            raise Unknown("the node has huge pages, and its hugetlb.*.numa_stat cannot be read")
        return RuledOut("the node has no huge pages")
    if not _is_notable(scene, held, away):
        return RuledOut("few of its huge pages are remote" if any(held.values()) else "it uses no huge pages")
    remote, total, local = _bytes_on(held, away), sum(held.values()), local_nodes(scene.machine, case.cpus)
    far = IdSet(node for node, amount in held.items() if amount and node in away)
    summary = (
        f"{percent(remote / total)} of its huge pages ({size(remote)} of {size(total)}) lie on NUMA node {far}, "
        f"and its CPUs are on node {local}"
    )
    evidence: dict[str, float | str] = {"remote_ratio": remote / total, "remote_bytes": remote, "cpus": str(case.cpus)}
    advice = _keep_local(case, local)
    pool = sum(each * count for node in local for each, count in scene.machine.numa_nodes[node].huge_pages.items())
    if pool < total:
        advice = replace(advice, text=f"Reserve more huge pages on node {local}, which has {size(pool)}. {advice.text}")
    severity, sources = (
        graded(remote / total, scene.thresholds.remote_severe_ratio),
        (case.file("memory", "hugetlb.*.numa_stat"),),
    )
    return Found(severity, remote, summary, evidence, sources, advice, _numa_map(case, held=held))


def cpuless_memory(case: Case) -> Outcome:
    """Memory on a node without CPUs, such as CXL or a GPU's. No pinning brings a thread closer to it."""
    scene = _several_nodes(case.scene)
    if not (cpuless := _cpuless_nodes(case)):
        return RuledOut("every NUMA node with memory has CPUs")
    huge = scene.window.after.huge_pages.get(case.group.path, {})
    held = {node: amount + huge.get(node, 0) for node, amount in _anon(case).items()}
    if not _is_notable(scene, held, cpuless):
        cache = case.group.memory.file
        if _is_notable(scene, cache, cpuless, sum(case.group.memory.anon.values()) + sum(cache.values())):
            raise Unknown("much of its page cache is on a node without CPUs, and its use of that cannot be seen")
        return RuledOut("little of its memory is on a node without CPUs")
    there, total = _bytes_on(held, cpuless), sum(held.values())
    nodes = IdSet(node for node in cpuless if held.get(node))
    kinds = {scene.machine.numa_nodes[node].kind for node in nodes}
    of_gpus = kinds == {NumaNodeKind.GPU_MEMORY}
    kind = "which has no CPUs" + "".join(f" ({name})" for each, name in _KIND_NAMES.items() if each in kinds)
    summary = (
        f"{percent(there / total)} of its memory ({size(there)} of {size(total)}) lies on NUMA node {nodes}, {kind}"
    )
    fast = local_nodes(scene.machine, case.cpus)
    text = f"If that is not intended, bind its memory to node {fast}. Where its threads run makes no difference."
    lines = (
        (f"numactl --membind={fast} COMMAND",) if case.pod else ("# in its systemd unit", f"AllowedMemoryNodes={fast}")
    )
    advice = Advice(text, lines, "it restarts, and can run out of memory while the slow tier has room")
    # A GPU's driver puts memory there on purpose, and with tiering the kernel keeps only cold pages there.
    intended = of_gpus or scene.sample.balancing.tiering or (case.group.mems or fast) <= cpuless
    evidence: dict[str, float | str] = {
        "numa_nodes": str(nodes),
        "cpuless_ratio": there / total,
        "cpuless_bytes": there,
    }
    sources = (case.file("memory", "memory.numa_stat"),)
    severity, numa_map = Severity.INFO if intended else Severity.WARNING, _numa_map(case, held=held)
    return Found(severity, there, summary, evidence, sources, advice, numa_map)


def spread_across_numa(case: Case) -> Outcome:
    scene, anon = case.scene, _anon(case)
    nodes, thresholds, total = scene.machine.numa_nodes.values(), scene.thresholds, sum(anon.values())
    if case.exclusive or len(scene.machine.nodes_of(case.cpus)) < 2:
        return RuledOut("it is pinned, or confined to one node")
    if total < thresholds.min_memory_bytes:
        return _LITTLE_MEMORY
    if _is_notable(scene, anon, _cpuless_nodes(case)):
        raise Unknown("much of its memory is on a node without CPUs, so it may not fit the DRAM of one node")
    if reaches(memory_share := max(anon.values()) / total, thresholds.spread_ratio):
        return RuledOut("its memory lies mostly on one node")
    ran = known(case.threads.run_by_cpu or None, "its threads' last CPUs cannot be read")
    if not any(ran.values()):
        return RuledOut("it did not run")
    by_node = Counter({node.id: sum(time for cpu, time in ran.items() if cpu in node.cpus) for node in nodes})
    if reaches(cpu_share := max(by_node.values()) / sum(ran.values()), thresholds.spread_ratio):
        return RuledOut("it ran mostly on one node")
    if not any((case.used_cores or 0) <= len(node.cpus) and total <= (node.memory_bytes or total) for node in nodes):
        return RuledOut("it is too large for one node")
    summary = (
        f"it would fit in one NUMA node, but at most {percent(cpu_share)} of its running and "
        f"{percent(memory_share)} of its {size(total)} of memory are on any one"
    )
    evidence = {"largest_cpu_ratio": cpu_share, "largest_memory_ratio": memory_share, "anon_bytes": total}
    sources = (case.file("memory", "memory.numa_stat"), "/proc/PID/task/TID/stat")
    return Found(Severity.WARNING, total, summary, evidence, sources, remedies.pin(case), _numa_map(case, IdSet(ran)))


def bound_memory_short(case: Case) -> Outcome:
    scene = _several_nodes(case.scene)
    mems = known(case.group.mems or None, "its cpuset.mems cannot be read")
    figures = scene.sample.numa_nodes
    if all(node in mems for node, each in figures.items() if each.total_bytes != 0):
        return RuledOut("its memory is not bound")
    bound = [figures[node] for node in mems if node in figures]
    free = sum(known(each.free_bytes, "the nodes' meminfo cannot be read") for each in bound)
    if free > scene.thresholds.node_free_ratio * sum(each.total_bytes or 0 for each in bound):
        return RuledOut("the nodes that it is bound to have room")
    use, earlier = scene.window.after.memory.get(case.group.path), scene.before.memory.get(case.group.path)
    if use and use.bytes and use.limit_bytes and use.bytes >= _NEAR_ITS_LIMIT * use.limit_bytes:
        return RuledOut("it is near its own memory limit, which explains any pressure")
    counts = [each.oom_kills for each in (earlier, use) if each and each.oom_kills is not None]
    kills = max(0, counts[1] - counts[0]) if len(counts) == 2 else None
    if not kills and use and use.bytes and use.high_bytes and use.bytes >= _NEAR_ITS_LIMIT * use.high_bytes:
        return RuledOut("it is near its memory.high, which explains any pressure")
    stalled_us = scene.growth(case.group, "memory_pressure.waiting_us")
    if kills is None and stalled_us is None:
        raise Unknown("neither its OOM kills nor its memory pressure can be read")
    pressure = (stalled_us or 0) / 1e6 / scene.seconds
    if not kills and not reaches(pressure, scene.thresholds.memory_pressure_ratio):
        return RuledOut("its nodes are nearly full, but it has not suffered")
    harm = f"had {kills} OOM kill(s)" if kills else f"stalled on memory {percent(pressure)} of the time"
    summary = f"its memory is bound to NUMA node {mems}, with {size(free)} free, and it {harm} below its own limit"
    evidence: dict[str, float | str] = {"mems": str(mems), "free_bytes": free}
    evidence |= {} if kills is None else {"oom_kills": kills}
    evidence |= {} if stalled_us is None else {"memory_pressure_ratio": pressure}
    sources = (
        case.file("memory", "memory.events", "memory.oom_control"),
        case.file("pressure", "memory.pressure"),
        *(_NODE_FILE.format(node, "meminfo") for node in mems),
    )
    text = f"Move other work off that node{_largest_on(scene, mems.lowest, case)}, or stop binding memory."
    lines = remedies.kubelet_lines(scene, KubeletChange.UNBIND_MEMORY)
    lines = lines if case.pod else ("# in its systemd unit", "AllowedMemoryNodes=")
    advice = Advice(text, lines, "unbound memory can end up remote" + f"; {remedies.DRAIN}" * bool(case.pod))
    if case.pod and scene.placement.static_memory is False:
        text += " The kubelet does not bind it: look for an NRI plugin or a script that writes cpuset.mems."
        advice = Advice(text, (), "unbound memory can end up remote")
    return Found(
        Severity.SEVERE if kills else Severity.WARNING, pressure, summary, evidence, sources, advice, _numa_map(case)
    )


def remote_device(case: Case) -> Outcome:
    scene = _several_nodes(case.scene)
    near = scene.machine.nodes_of(case.cpus)
    if case.pod is None or near == scene.machine.nodes_of(scene.machine.online_cpus):
        return RuledOut("it may run on every node, so the rule does not apply")
    devices = case.assignment.devices if case.assignment else ()
    assignable = any(device.kind is DeviceKind.GPU or device.physical_function for device in scene.machine.devices)
    if not devices and assignable and not scene.placement.devices_known:
        raise Unknown("the assignments of devices cannot be read")
    far = [device for device in devices if device.numa_nodes and not device.numa_nodes & near]
    if not far:
        if unplaced := [device.id for device in devices if not device.numa_nodes]:
            raise Unknown(f"the NUMA node of {', '.join(unplaced)} is not known")
        return RuledOut("its devices are near its CPUs" if devices else "it has no devices")
    names, nodes = ", ".join(device.id for device in far), IdSet.union(device.numa_nodes for device in far)
    summary = f"its {far[0].resource} {names} is on NUMA node {nodes}, and its CPUs are on node {near}"
    aligning = scene.placement.topology_policy in ("single-numa-node", "restricted")
    if far[0].resource in scene.placement.claim_drivers:
        summary += " (the device's node is inferred)"
        text = (
            "The kubelet does not align claimed devices with CPUs, under any policy. Ask for the device through its "
            "device plugin, or claim the CPUs too, with a `matchAttribute` constraint on both."
        )
        advice = Advice(text, (), "the pod restarts, and needs the plugin or a DRA driver for CPUs")
    elif aligning and not case.exclusive:
        advice = remedies.pin(case)
    elif aligning:
        text = "Recreate the pod, and check that the device plugin reports each device's NUMA node."
        advice = Advice(text, (), "the pod restarts")
    else:
        text = (
            "Have the kubelet align pinned containers with their devices (topologyManagerPolicy: single-numa-node), "
            "and recreate the pod."
        )
        advice = Advice(text, remedies.kubelet_lines(scene, KubeletChange.PIN), remedies.KUBELET_RESTART)
    evidence = {"devices": names, "device_nodes": str(nodes), "cpu_nodes": str(near)}
    sources = (scene.placement.source, case.cpuset_file)
    return Found(Severity.WARNING, len(far), summary, evidence, sources, advice, _numa_map(case))


def numa_node_full(scene: Scene) -> list[Outcome]:
    """The verdicts on full NUMA nodes. The full one counts `numa_foreign`, and the one that stepped in `numa_miss`."""
    _several_nodes(scene)
    found: list[Outcome] = []
    for node, figures in scene.sample.numa_nodes.items():
        earlier = scene.before.sample.numa_nodes.get(node, figures).allocations
        if not {"numa_hit", "numa_foreign"} <= figures.allocations.keys() & earlier.keys():
            raise Unknown(
                "vm.numa_stat is off"
                if scene.sample.numa_stat_enabled is False
                else "the nodes' numastat cannot be read"
            )
        hits, foreign = (figures.allocations[key] - earlier[key] for key in ("numa_hit", "numa_foreign"))
        if min(hits, foreign) < 0:
            raise Unknown("a counter went back during the window")
        rate, thresholds = foreign / scene.seconds, scene.thresholds
        if reaches(rate, thresholds.foreign_per_second) and reaches(
            foreign / (hits + foreign), thresholds.foreign_ratio
        ):
            found.append(_full_node(scene, node, foreign / (hits + foreign), rate))
    return found or [RuledOut("allocations were served by the nodes that they asked for")]


def _full_node(scene: Scene, node: int, ratio: float, rate: float) -> Found:
    free = scene.sample.numa_nodes[node].free_bytes
    summary = f"NUMA node {node} is full: {percent(ratio)} of its allocations ({rate:.0f} a second) went elsewhere"
    evidence = {"numa_node": node, "foreign_ratio": ratio, "foreign_per_second": rate}
    text = f"Rebalance: move work off node {node}{_largest_on(scene, node)}."
    lines: tuple[str, ...] = ()
    if scene.sample.pods and not scene.placement.static_memory:
        text += " The Static memory manager prevents this."
        lines = remedies.kubelet_lines(scene, KubeletChange.BIND_MEMORY)
    sources = (_NODE_FILE.format(node, "numastat"), _NODE_FILE.format(node, "meminfo"))
    used = {
        each: figures.total_bytes and figures.total_bytes - (figures.free_bytes or 0)
        for each, figures in scene.sample.numa_nodes.items()
    }
    numa_map = tuple(NodePresence(each.id, each.cpus, used.get(each.id)) for each in scene.machine.numa_nodes.values())
    advice = Advice(text, lines, "what is moved restarts")
    return Found(
        Severity.WARNING,
        ratio,
        summary,
        evidence | ({} if free is None else {"free_bytes": free}),
        sources,
        advice,
        numa_map,
    )


def _keep_local(case: Case, local: IdSet) -> Advice:
    if case.pod is None:
        lines: tuple[str, ...] = ("# in its systemd unit", f"AllowedMemoryNodes={local}")
        return Advice("Bind its memory, and restart it.", lines, "it can run out of memory while other nodes have room")
    if not case.exclusive:
        return remedies.pin(case)
    recreate = "recreate the pod, since pages do not follow its CPUs. Check that it does not bind memory itself"
    if case.scene.placement.static_memory:
        return Advice(f"The memory manager is on, so {recreate}.", (), "the pod restarts")
    if case.scene.placement.by_nri:
        lines = ("# the chart's values", "enforcement: {bindMemory: true}")
        return Advice(f"Have the agent bind memory too, and {recreate}.", lines, "the pod restarts")
    text = f"Turn on the Static memory manager (memoryManagerPolicy, with reservedMemory), and {recreate}."
    return Advice(text, remedies.kubelet_lines(case.scene, KubeletChange.BIND_MEMORY), remedies.DRAIN)


def _largest_on(scene: Scene, node: int, apart_from: Case | None = None) -> str:
    held = [(case.group.memory.anon.get(node, 0), str(case.subject)) for case in scene.cases if case is not apart_from]
    most, name = max(held, default=(0, ""))
    return f" ({name} has {size(most)} there)" if most >= scene.thresholds.min_memory_bytes else ""


def _several_nodes(scene: Scene) -> Scene:
    return known(scene if len(scene.machine.numa_nodes) > 1 else None, _ONE_NODE)


def _anon(case: Case) -> Mapping[int, int]:
    _several_nodes(case.scene)
    return known(private_memory(case.group.memory) or None, "its memory.numa_stat cannot be read")


def _cpuless_nodes(case: Case) -> IdSet:
    machine = case.scene.machine
    cpuless = IdSet(node.id for node in machine.numa_nodes.values() if not node.cpus and node.memory_bytes != 0)
    return cpuless and cpuless - local_nodes(machine, case.cpus)


def _numa_map(
    case: Case, ran_on: IdSet | None = None, held: Mapping[int, int] | None = None
) -> tuple[NodePresence, ...]:
    held = held or private_memory(case.group.memory)
    devices = case.assignment.devices if case.assignment else ()
    return tuple(
        NodePresence(
            node.id,
            node.cpus & (ran_on or case.cpus),
            held.get(node.id),
            tuple(device.id for device in devices if node.id in device.numa_nodes),
        )
        for node in case.scene.machine.numa_nodes.values()
    )
