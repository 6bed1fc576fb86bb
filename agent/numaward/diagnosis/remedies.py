"""Changes that several rules advise, fitted to the node and to the workload."""

import math

from numaward.diagnosis.cases import Case, Scene
from numaward.diagnosis.verdicts import cores
from numaward.model.findings import Advice
from numaward.model.observation import KubeletChange
from numaward.model.quantity import Quantity

DRAIN = "the node must be drained first; check the change against its pods with `numaward preflight`"
KUBELET_RESTART = "a restart of the kubelet, and pods that cannot be aligned are then rejected"
_MANY_THREADS, _THREADS_A_CPU = 8, 3
_SLOWER = "pinned to fewer CPUs than its bursts use, it gets slower"


def quota_lines(path: str, limit_cores: float) -> tuple[str, ...]:
    unit = path.rpartition("/")[2]
    if unit.endswith((".service", ".slice", ".scope")):
        return (f"# in the unit {unit}", f"CPUQuota={limit_cores:.0%}")
    return (f"# cgroup {path or '/'}: quota and period in microseconds", f"{round(limit_cores * 100_000)} 100000")


def limit_lines(case: Case, path: str, limit_cores: float) -> tuple[str, ...]:
    """The lines that set a CPU limit. For a Guaranteed pod the request follows, so that it keeps its class."""
    if case.pod is None:
        return quota_lines(path, limit_cores)
    cpu = f'{{cpu: "{Quantity(round(limit_cores * 1000))}"}}'
    request = f"  requests: {cpu}" if fits(case, limit_cores) else "  # no such request fits, so Guaranteed ends"
    return ("resources:", *[request] * case.guaranteed, f"  limits: {cpu}")


def fits(case: Case, request_cores: float) -> bool:
    """Whether the node can hold the request. Its own pods and daemons always take a part of it."""
    return request_cores < len(case.scene.machine.online_cpus)


def round_up(limit_cores: float) -> float:
    """The limit, rounded up to what a person would write."""
    step = 0.05 if limit_cores < 1 else 0.1 if limit_cores < 4 else 1
    return round(math.ceil(limit_cores / step - 1e-9) * step, 2)


def round_down(limit_cores: float) -> float:
    step = 0.05 if limit_cores < 1 else 0.5
    return max(step, round(limit_cores // step * step, 2))


def kubelet_lines(scene: Scene, change: KubeletChange) -> tuple[str, ...]:
    """The lines of a change to the kubelet. There are none unless it has been checked on this node."""
    lines = scene.placement.kubelet_lines(change)
    return ("# kubelet", *lines) if lines else ()


def smaller_pool(case: Case, cpus: float) -> Advice | None:
    """The advice to size the thread pools, if it runs far more busy threads than it has CPUs."""
    threads, count = case.activity.busy_threads if case.activity else 0, max(1, math.floor(cpus))
    if threads < max(_MANY_THREADS, _THREADS_A_CPU * cpus):
        return None
    text = f"It runs {threads} busy threads on {cores(cpus)}: size its thread pools to {count}."
    knobs = {
        "GOMAXPROCS": (count, "Go"),
        "JAVA_TOOL_OPTIONS": (f"-XX:ActiveProcessorCount={count}", "the JVM"),
        "OMP_NUM_THREADS": (count, "OpenMP, NumPy and PyTorch"),
    }
    lines = (f'  - {{name: {name}, value: "{value}"}}  # {who}' for name, (value, who) in knobs.items())
    return Advice(text, ("env:", *lines), "less work at once")


def pin(case: Case) -> Advice:
    """The advice to pin the workload, to enough CPUs for its busy threads as far as one NUMA node has them."""
    scene = case.scene
    if case.exclusive:
        text = "It is pinned already, but too widely: ask for no more CPUs than share one cache and NUMA node."
        return Advice(text, (), _SLOWER)
    unit = max(map(len, scene.machine.cores), default=1) if scene.placement.full_cores else 1
    largest = max(len(node.cpus) for node in scene.machine.numa_nodes.values())
    used, spared = case.used_cores or 0, max(unit, (largest - 1) // unit * unit)
    room = spared if used <= spared else largest  # only a node without reserved CPUs can be had whole
    memory = max(node.memory_bytes or math.inf for node in scene.machine.numa_nodes.values() if node.cpus)
    if used > room or sum(case.group.memory.anon.values()) > memory:
        text = "It uses more CPUs or memory than one NUMA node can give: split it into smaller replicas, and pin those."
        return Advice(text, (), f"each replica needs memory of its own; {_SLOWER}")
    wanted = max(math.ceil(1.25 * used), case.activity.busy_threads if case.activity else 1, 1)
    if case.group.quota:  # a limit that does not throttle it is enough, and so is the one that would not
        measured = scene.window.limit_advice.get(case.group.path)
        throttled = scene.length and scene.growth(case.group, "throttling.throttled_periods")
        ample = (measured.high_cores if measured else None) or case.group.quota.cores * (2 if throttled else 1)
        wanted = min(wanted, math.ceil(ample)) if not throttled else math.ceil(ample)
    count = min(math.ceil(wanted / unit) * unit, room)
    if case.pod is None:
        roomiest = max(scene.machine.numa_nodes.values(), key=lambda node: len(node.cpus))
        lines = ("# in its systemd unit", f"AllowedCPUs={roomiest.cpus}", f"AllowedMemoryNodes={roomiest.id}")
        return Advice("Confine it to one NUMA node.", lines, _SLOWER)
    lines = ("resources:", f'  requests: {{cpu: "{count}"}}', f'  limits: {{cpu: "{count}"}}')
    how = "whole CPUs, and requests equal to limits for CPU and memory in every container of the pod"
    if scene.placement.static_cpus:
        return Advice(f"Pin it: {how}.", lines, f"those CPUs are lost to other pods; {_SLOWER}")
    setting = kubelet_lines(scene, KubeletChange.PIN)
    need = "Nothing is pinned on this node, so that takes" if scene.placement.static_cpus is False else "That takes"
    text = f"Pin it: {how}. {need} the static CPU manager (cpuManagerPolicy: static)."
    return Advice(text, (*setting, "# container", *lines) if setting else lines, f"{DRAIN}; {_SLOWER}")
