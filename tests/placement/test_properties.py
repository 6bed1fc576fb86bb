"""What must hold after any sequence of arrivals and departures."""

import gc
import itertools
import random
from collections import Counter

import pytest

from numaward.model.pod import ContainerKind
from numaward.placement.admission import Admitted, admit
from numaward.placement.search import Budget, ascending_masks
from tests.support.random_nodes import random_history


@pytest.mark.parametrize("seed", range(40))
def test_nothing_is_given_twice(seed):
    for state, _ in random_history(random.Random(seed)):
        lasting = [c for held in state.pods.values() for c in held.containers if c.kind is not ContainerKind.INIT]
        given = Counter(itertools.chain(*(c.cpus or () for c in lasting), *(c.devices for c in lasting)))
        assert set(given.values()) <= {1}
        pinned = [cpu for held in state.pods.values() for cpu in held.cpus]
        assert sorted([*pinned, *state.shared_cpus]) == list(state.setup.pool_cpus)
        assert not set(pinned) & set(state.setup.reserved_cpus)
        for resource, pool in state.memory.free.items():
            bound = sum(block.size for c in lasting for block in c.memory if block.resource == resource)
            assert sum(pool.values()) + bound == sum(state.memory.allocatable[resource].values())


def holdings(state):
    """The kubelet may move free memory within a group, so that is compared in total."""
    memory = {resource: sum(pool.values()) for resource, pool in state.memory.free.items()}
    return state.pods, state.shared_cpus, state.held_devices, memory, dict(state.memory.blocks)


def test_a_refusal_changes_nothing_and_a_release_undoes_an_admission():
    seen = Counter()
    for seed in range(40):
        for state, pod in random_history(random.Random(seed)):
            before = holdings(state)
            outcome = admit(state, pod)
            after = outcome.node.without_pod(pod.ref) if isinstance(outcome, Admitted) else outcome.node
            assert holdings(after) == holdings(state) == before
            seen[outcome.decision.admitted] += 1
    assert min(seen[True], seen[False]) > 100


def test_a_search_leaves_no_cycle_for_the_collector():
    """The agent collects seldom, so cycles would show as memory that grows."""
    gc.collect()
    gc.disable()
    try:
        found = list(ascending_masks(0b1101, 2, lambda *_: True, Budget()))
        assert (found, gc.collect()) == ([0b0101, 0b1001, 0b1100], 0)
    finally:
        gc.enable()
