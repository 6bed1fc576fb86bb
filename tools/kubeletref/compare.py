"""Hold numaward's decisions against a trace recorded from the kubelet."""

from __future__ import annotations

import functools
from pathlib import Path

from numaward.host.archive import open_root
from numaward.host.topology import read_machine
from numaward.kubernetes.manifests.scenario import parse_scenario
from numaward.model.errors import InputError
from numaward.model.machine import Machine
from numaward.model.pod import HUGE_PAGES_PREFIX, Pod, PodRef
from numaward.model.quantity import ZERO, Quantity
from numaward.placement.admission import replay
from numaward.placement.capacity import requested
from numaward.placement.policy import StartupRefusal
from numaward.placement.refusal import OUT_OF
from numaward.placement.releases import release_of
from numaward.placement.search import BudgetExceeded
from numaward.placement.startup import start_node
from numaward.placement.state import NodeState
from numaward.report.decisions import decision_json

from .files import Json


@functools.cache
def load_machine(archive: Path) -> Machine:
    return read_machine(open_root(archive))


def first_mismatch(trace: Json, machine: Machine) -> str | None:
    try:
        scenario = parse_scenario(trace)
    except InputError as error:  # settings that are wrong on any machine are refused as they are read
        return None if "startup_error" in trace else f"numaward cannot read the scenario: {error}"
    node = start_node(
        machine, scenario.settings, scenario.devices, scenario.checkpoint, release=release_of(scenario.kubelet_version)
    )
    if isinstance(node, StartupRefusal):
        return None if "startup_error" in trace else f"start: refused ({node.message}), but the kubelet started"
    if "startup_error" in trace:
        return f"start: started, but the kubelet said: {trace['startup_error']}"
    if difference := _difference(_start(node), _recorded_start(trace["start"])):
        return f"start, {difference}"
    results = replay(node, scenario.steps)
    for index, (step, played) in enumerate(zip(trace["steps"], scenario.steps, strict=True)):
        try:
            decision, node = next(results)
        except BudgetExceeded as error:
            return f"step {index}: the kubelet decided, and numaward has {error}"
        expected = _judged(step["expect"], step["expect"])
        actual = _judged(decision_json(decision) | {"free_memory": _free_memory(node)}, step["expect"])
        if {decision.reason, expected.get("reason")} <= _equally_likely_reasons(node, played):
            actual["reason"] = expected["reason"]
        if difference := _difference(actual, expected):
            return f"step {index}, {difference}"
    return None


def _difference(actual: Json, expected: Json) -> str | None:
    key = next((key for key in expected if actual[key] != expected[key]), None)
    return key and f"{key}: numaward has {actual[key]}, the kubelet {expected[key]}"


def _equally_likely_reasons(node: NodeState, step: Pod | PodRef) -> set[str]:
    """Of several sizes of huge page that are short, the kubelet names one by chance."""
    limits = node.setup.allocatable
    return {
        OUT_OF + name
        for name, size in (step.effective_request if isinstance(step, Pod) else {}).items()
        if name.startswith(HUGE_PAGES_PREFIX) and requested(node.pods.values(), name) + size > limits.get(name, ZERO)
    }


def _start(node: NodeState) -> Json:
    allocatable = {name: size.milli for name, size in node.setup.allocatable.items() if name not in node.setup.devices}
    return {"allocatable": allocatable, "allocatable_cpus": str(node.free_cpus), "shared_cpus": str(node.shared_cpus)}


def _recorded_start(start: Json) -> Json:
    allocatable = {name: Quantity.parse(size).milli for name, size in start["allocatable"].items()}
    return {"allocatable": allocatable} | {key: start[key] for key in ("allocatable_cpus", "shared_cpus")}


def _judged(result: Json, expect: Json) -> Json:
    judged = {key: result[key] for key in ("admitted", "reason", "containers", "shared_cpus") if key in expect}
    if "containers" in judged:
        judged["containers"] = {
            name: {key: container[key] for key in ("cpus", "mems", "device_numa")}
            for name, container in judged["containers"].items()
        }
    if "free_memory" in expect:
        judged["free_memory"] = {
            (node, resource): size
            for node, free in result["free_memory"].items()
            for resource, size in free.items()
            if size
        }
    return judged


def _free_memory(node: NodeState) -> Json:
    free = node.memory.free
    return {str(each): {name: pool.get(each, 0) for name, pool in free.items()} for each in node.setup.view.nodes}
