"""Follows a finding's advice as an operator would. Where it prints lines to copy, the figures come from those."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from numaward.model.findings import Rule
from numaward.model.idset import IdSet
from numaward.model.machine import Machine
from trials.stage import PERIOD_US, RESERVED_CPU, Pod, Setup

Finding = Mapping[str, Any]

HUGE_PAGES = "/sys/devices/system/node/node{}/hugepages/hugepages-2048kB/nr_hugepages"


def followed(setup: Setup, finding: Finding, machine: Machine) -> Setup:
    """The setup after the advice. It is the same one if the advice gave nothing that can be done here."""
    cure = _CURES.get(finding["rule"])
    return cure(setup, finding, machine) if cure else setup


def cpu_limit(finding: Finding, present: float | None) -> float | None:
    """The limit after the finding's manifest lines. None is no limit."""
    match = _line(finding, r'limits: \{cpu: (?:null|"(\d+)(m?)")\}')
    if not match:
        return present
    return int(match[1]) / (1000 if match[2] else 1) if match[1] else None


def _line(finding: Finding, pattern: str) -> re.Match[str] | None:
    return re.search(pattern, "\n".join(finding["change"]), re.MULTILINE)


def _with(setup: Setup, name: str, **changes: Any) -> Setup:
    return replace(setup, pods={**setup.pods, name: replace(setup.pods[name], **changes)})


def _without_option(pod: Pod, letter: str) -> str:
    return re.sub(rf" -{letter} \S+", "", pod.server)


def _named_in(setup: Setup, text: str) -> str | None:
    return next((name for name in setup.pods if f"/{name}" in text), None)


def _own_limit(setup: Setup, finding: Finding, machine: Machine) -> Setup:
    pod = setup.pods[finding["pod"]]
    if pool := _line(finding, r'GOMAXPROCS, value: "(\d+)"'):
        setup = _with(setup, finding["pod"], server=re.sub(r"-t \d+", f"-t {pool[1]}", pod.server))
    return _with(setup, finding["pod"], limit=cpu_limit(finding, pod.limit))


def _parents_limit(setup: Setup, finding: Finding, machine: Machine) -> Setup:
    if quota := _line(finding, rf"^(\d+) {PERIOD_US}$"):
        return _with(setup, finding["pod"], outer_limit=int(quota[1]) / PERIOD_US)
    return _with(setup, finding["pod"], pod_limit=cpu_limit(finding, setup.pods[finding["pod"]].pod_limit))


def _culprits_limit(setup: Setup, finding: Finding, machine: Machine) -> Setup:
    name = (finding["culprit"] or {}).get("pod")
    return _with(setup, name, limit=cpu_limit(finding, setup.pods[name].limit)) if name else setup


def _memory_limit(setup: Setup, finding: Finding, machine: Machine) -> Setup:
    match = _line(finding, r"limits: \{memory: (\d+)Mi\}")
    return _with(setup, finding["pod"], memory_mib=int(match[1])) if match else setup


def _node_settings(setup: Setup, finding: Finding, machine: Machine) -> Setup:
    if match := _line(finding, r"^sysctl (\S+)=(\S+)"):
        return replace(setup, settings={**setup.settings, f"/proc/sys/{match[1].replace('.', '/')}": match[2]})
    if match := _line(finding, r"^echo (\S+) > (/proc/irq/\S+|/sys/kernel/mm/\S+)"):
        return replace(setup, settings={**setup.settings, match[2]: match[1]})
    return setup


def _steer_away(setup: Setup, finding: Finding, machine: Machine) -> Setup:
    """Only a scene that steered a device's interrupts may do so again. Packets are steered by their sender."""
    if setup.settings:
        return _node_settings(setup, finding, machine)
    if match := _line(finding, r"they should keep to CPUs (\S+)"):
        allowed = IdSet.parse(match[1])
    elif match := _line(finding, r"BANNED_CPULIST=(\S+)"):
        allowed = machine.online_cpus - IdSet.parse(match[1])
    else:
        return setup
    pods = {
        name: replace(pod, server=re.sub(r"-u \d+", f"-u {allowed.lowest}", pod.server))
        for name, pod in setup.pods.items()
    }
    return replace(setup, pods=pods)


def _confine_daemon(setup: Setup, finding: Finding, machine: Machine) -> Setup:
    match = _line(finding, r"set-property (\S+)\.slice AllowedCPUs=(\S+)")
    return _with(setup, match[1], cpus=match[2]) if match and match[1] in setup.pods else setup


def _allocator(setup: Setup, finding: Finding, machine: Machine) -> Setup:
    env = tuple(map("=".join, re.findall(r'name: (\w+), value: "([^"]*)"', "\n".join(finding["change"]))))
    name = finding["pod"] or _named_in(setup, finding["evidence"].get("busiest_there", ""))
    return _with(setup, name, env=env) if name else setup


def _pin(setup: Setup, finding: Finding, machine: Machine) -> Setup:
    """Gives it the last CPUs of the last NUMA node, and takes those from the other pods, as a kubelet would."""
    name = finding["pod"]
    if not (count := cpu_limit(finding, setup.pods[name].limit)):
        return setup
    last = [node for node in machine.numa_nodes.values() if node.cpus][-1]
    own = IdSet(list(last.cpus - IdSet([RESERVED_CPU]))[-round(count) :])
    rest = str(machine.online_cpus - own)
    setup = replace(setup, pods={each: replace(pod, cpus=rest) for each, pod in setup.pods.items()})
    return _with(setup, name, cpus=str(own), assigned=str(own), guaranteed=True, limit=None)


def _whole_cores(setup: Setup, finding: Finding, machine: Machine) -> Setup:
    core = next(core for core in machine.cores if finding["evidence"]["sibling_cpu"] in core)
    if cpu_limit(finding, None) != len(core):
        return setup
    elsewhere = str(max(machine.online_cpus - core))
    setup = replace(setup, pods={name: replace(pod, cpus=elsewhere) for name, pod in setup.pods.items()})
    return _with(setup, finding["pod"], cpus=str(core), assigned=str(core))


def _bind_locally(setup: Setup, finding: Finding, machine: Machine) -> Setup:
    pod = setup.pods[finding["pod"]]
    local = machine.nodes_of(IdSet.parse(pod.cpus or ""))
    if match := _line(finding, r"--membind=(\S+)"):
        local = IdSet.parse(match[1])
    if match := re.match(r"Reserve more huge pages on node (\d+)", finding["advice"]):
        pages = str(int(finding["evidence"]["remote_bytes"]) >> 21)
        setup = replace(setup, settings={**setup.settings, HUGE_PAGES.format(match[1]): pages})
    return _with(setup, finding["pod"], mems=str(local), server=_without_option(pod, "n"))


def _move_away(setup: Setup, finding: Finding, machine: Machine) -> Setup:
    """Deletes the pod that the advice names. Its exclusive CPUs, if it had any, go back to the shared pool."""
    if not (name := _named_in(setup, finding["advice"])):
        return setup
    pods = {each: pod for each, pod in setup.pods.items() if each != name}
    if setup.pods[name].guaranteed:
        pods = {each: pod if pod.guaranteed else replace(pod, cpus=None) for each, pod in pods.items()}
    return replace(setup, pods=pods)


def _bind_threads(setup: Setup, finding: Finding, machine: Machine) -> Setup:
    return _with(setup, finding["pod"], server=f"{setup.pods[finding['pod']].server} -p")


def _as_assigned(setup: Setup, finding: Finding, machine: Machine) -> Setup:
    return _with(setup, finding["pod"], cpus=finding["evidence"]["assigned_cpus"])


def _lifting(*fields: str) -> Callable[[Setup, Finding, Machine], Setup]:
    return lambda setup, finding, machine: _with(setup, finding["pod"], **dict.fromkeys(fields))


_CURES: dict[str, Callable[[Setup, Finding, Machine], Setup]] = {
    Rule.PIN_NOT_APPLIED: _as_assigned,
    Rule.PINNED_WITH_QUOTA: _lifting("limit", "pod_limit"),
    Rule.MEMORY_LIMIT_STALLS: _memory_limit,
    Rule.LIMIT_TOO_LOW: _own_limit,
    Rule.QUOTA_STRANDED: _own_limit,
    Rule.BURSTS_THROTTLED: _own_limit,
    Rule.THROTTLED_BY_PARENT: _parents_limit,
    Rule.THREADS_STACKED: _bind_threads,
    Rule.NARROW_AFFINITY: _lifting("affinity"),
    Rule.BOUND_MEMORY_SHORT: _move_away,
    Rule.NUMA_NODE_FULL: _move_away,
    Rule.DIRECT_RECLAIM: _node_settings,
    Rule.COMPACTION_STALLS: _node_settings,
    Rule.MEMORY_STALLS: _lifting("outer_memory_mib"),
    Rule.REMOTE_MEMORY: _bind_locally,
    Rule.REMOTE_HUGE_PAGES: _bind_locally,
    Rule.CPULESS_MEMORY: _bind_locally,
    Rule.NUMA_BALANCING: _node_settings,
    Rule.SHARED_POOL_SQUEEZED: _move_away,
    Rule.TASKS_ON_PINNED: _confine_daemon,
    Rule.INTERRUPTS_ON_PINNED: _steer_away,
    Rule.CPU_CONTENTION: _culprits_limit,
    Rule.CORE_SHARED: _whole_cores,
    Rule.TLB_SHOOTDOWNS: _allocator,
    Rule.HOST_INTERFERENCE: _steer_away,
    Rule.CPU_MIGRATION: _pin,
    Rule.SPREAD_ACROSS_NUMA: _pin,
    Rule.NOT_PINNED: _pin,
}
