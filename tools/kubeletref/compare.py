"""Hold numaward's decisions against a trace recorded from the kubelet."""

from __future__ import annotations

import functools
from pathlib import Path
from typing import Any

from numaward.cli.decisions import decision_json
from numaward.host.archive import open_root
from numaward.host.topology import read_machine
from numaward.kubernetes.scenario import parse_scenario
from numaward.model.machine import Machine
from numaward.placement.replay import replay
from numaward.placement.startup import StartupRefusal, start_node
from numaward.placement.state import NodeState

Json = dict[str, Any]


@functools.cache
def load_machine(archive: Path) -> Machine:
    return read_machine(open_root(archive))


def first_mismatch(trace: Json, machine: Machine) -> str | None:
    scenario = parse_scenario(trace)
    node = start_node(machine, scenario.settings, scenario.devices, scenario.checkpoint)
    if isinstance(node, StartupRefusal):
        return None if "startup_error" in trace else f"start: refused ({node.message}), but the kubelet started"
    if "startup_error" in trace:
        return f"start: started, but the kubelet said: {trace['startup_error']}"
    for index, (step, (decision, after)) in enumerate(zip(trace["steps"], replay(node, scenario.steps), strict=True)):
        expected = _judged(step["expect"], step["expect"])
        actual = _judged(decision_json(decision) | {"free_memory": _free_memory(after)}, step["expect"])
        for key, value in expected.items():
            if actual[key] != value:
                return f"step {index}, {key}: numaward has {actual[key]}, the kubelet {value}"
    return None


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
