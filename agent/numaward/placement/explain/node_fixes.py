"""Fixes for a refusal that leave the pod as it is: move other pods, or change the node's settings."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import reduce

from numaward.model.allocation import Owner
from numaward.model.decision import PlacedPod
from numaward.model.explanation import Change, Fix, FixKind, Supply
from numaward.model.pod import Pod, PodRef
from numaward.model.settings import KubeletSettings
from numaward.model.wording import some
from numaward.placement.explain.trials import Trials, under_settings
from numaward.placement.policy import CpuOption, TopologyPolicy
from numaward.placement.state import NodeSetup, NodeState

_STRICTEST_FIRST = (TopologyPolicy.SINGLE_NUMA_NODE, TopologyPolicy.RESTRICTED, TopologyPolicy.BEST_EFFORT)
_MOST_NAMED = 5

_Alternative = tuple[KubeletSettings, Change, str]  # and its price


def moving_fix(node: NodeState, pod: Pod, supplies: Sequence[Supply], trials: Trials) -> Iterator[Fix]:
    """The fix that moves the fewest pods found: it clears one NUMA node, or all, and puts back those that fit."""
    by_place: dict[object, dict[PodRef, None]] = {}
    for share in (share for supply in supplies for share in supply.shares):
        holders = (holding.pod for holding in share.holders if holding.pod in node.pods)
        by_place.setdefault(share.numa_nodes, {}).update(dict.fromkeys(holders))
    found = [one for refs in by_place.values() if (one := _fewest(node, pod, list(refs), trials))]
    if not found:
        largest_first = dict.fromkeys([*(ref for refs in by_place.values() for ref in refs), *node.pods])
        found = [one] if (one := _fewest(node, pod, list(largest_first), trials)) else []
    if found:
        move, placed = min(found, key=lambda one: (len(one[0]), sum(len(node.pods[ref].cpus) for ref in one[0])))
        summary = f"Move {some(move, _MOST_NAMED)} to another node"
        price = f"{'that pod restarts' if len(move) == 1 else 'those pods restart'}, and must fit elsewhere"
        yield Fix(FixKind.MOVE_PODS, summary, price, placed.containers, move=move)


def settings_fixes(node: NodeState, pod: Pod, trials: Trials) -> Iterator[Fix]:
    """A fix for each setting that can admit the pod, with the nearest value that does."""
    settled = set()
    for settings, change, price in _alternatives(node.setup):
        restarted = None if change.field in settled else under_settings(node, settings)
        if restarted and (placed := trials.placed(restarted, pod)):
            settled.add(change.field)
            summary = f"Set {change.field} to {change.value}" if change.value else f"Remove {change.field}"
            yield Fix(FixKind.SETTINGS, summary, price, placed.containers, (change,))


def _fewest(
    node: NodeState, pod: Pod, suspects: Sequence[PodRef], trials: Trials
) -> tuple[tuple[PodRef, ...], PlacedPod] | None:
    state = _without(node, suspects)
    if not suspects or not trials.placed(state, pod):
        return None
    move = []
    for ref in reversed(suspects):
        if trials.placed(returned := state.with_pod(node.pods[ref]), pod):
            state = returned
        else:
            move.append(ref)
    # A pod that is let back need not get its old split of memory, so the result is tried from the real state.
    placed = trials.placed(_without(node, move), pod)
    return (tuple(sorted(move)), placed) if move and placed else None


def _without(node: NodeState, refs: Iterable[PodRef]) -> NodeState:
    return reduce(NodeState.without_pod, refs, node)


def restart_price(setup: NodeSetup) -> str:
    restarted = "the kubelet" if setup.owner is Owner.KUBELET else "the agent with another --policy"
    return f"it takes a restart of {restarted}, and applies to every later pod"


def _alternatives(setup: NodeSetup) -> Iterator[_Alternative]:
    settings, policy, restart = setup.settings, setup.policy, restart_price(setup)
    if policy.topology is not TopologyPolicy.NONE:
        scope = "container" if policy.pod_scope else "pod"
        effect = "a pod's containers can land on different nodes" if policy.pod_scope else "a pod must fit as a whole"
        yield replace(settings, topology_scope=scope), Change("topologyManagerScope", scope), f"{effect}; {restart}"
        for looser in (*_STRICTEST_FIRST[_STRICTEST_FIRST.index(policy.topology) + 1 :], TopologyPolicy.NONE):
            change = Change("topologyManagerPolicy", looser.value)
            yield replace(settings, topology_policy=looser.value), change, f"pods can span NUMA nodes; {restart}"
    if CpuOption.FULL_CORES in policy.cpu_options:
        options = {name: value for name, value in settings.cpu_options.items() if name != CpuOption.FULL_CORES}
        change = Change(f"cpuManagerPolicyOptions.{CpuOption.FULL_CORES}", None)
        yield replace(settings, cpu_options=options), change, f"pods can share a core; {restart}"
    if policy.static_memory:
        drain = "the node must be drained and its memory checkpoint removed"
        price = f"memory is no longer kept local; {drain if setup.owner is Owner.KUBELET else restart}"
        yield replace(settings, memory_policy="None"), Change("memoryManagerPolicy", "None"), price
