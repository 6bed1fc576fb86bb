"""Searches the orders in which pods can arrive on an empty node for one in which a pod is refused.

Pods that ask for the same are interchangeable, so an order is a sequence of shapes. Every order that is reported was
played through `admit`, pod by pod.
"""

from __future__ import annotations

import math
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from hashlib import blake2b
from itertools import cycle
from typing import NamedTuple

from numaward.model.pod import CPU, MEMORY, Amounts, Pod, Resources, is_extended
from numaward.model.preflight import OrderSearch
from numaward.model.quantity import ZERO
from numaward.placement.admission import Rejected, admit
from numaward.placement.search import STEPS_A_CONTAINER, Budget
from numaward.placement.state import NodeState

MAX_STEPS = 300_000  # for the exhaustive search, and again for the sampled one
MAX_SAMPLED_ORDERS = 500


class Failure(NamedTuple):
    before: tuple[Pod, ...]  # the arrivals so far
    node: NodeState  # what they leave
    refused: Pod


@dataclass(frozen=True)
class Orders:
    search: OrderSearch
    failures: dict[Hashable, Failure]  # by shape, the shortest found
    fullest: NodeState  # after the order that admitted the most pods


def shape_key(pod: Pod) -> Hashable:
    def amounts(each: Amounts) -> Hashable:
        return frozenset(each.items())

    def resources(each: Resources | None) -> Hashable:
        return each and (amounts(each.requests), amounts(each.limits))

    containers = tuple((container.kind, resources(container.resources)) for container in pod.containers)
    return containers, resources(pod.resources), amounts(pod.overhead)


def search_orders(node: NodeState, pods: Sequence[Pod]) -> Orders:
    """The failing orders, from all orders or else a sample. Raises `BudgetExceeded` where one admission does."""
    search = _Search(node, pods)
    summary = OrderSearch(True, None) if search.try_all() else OrderSearch(False, search.sample())
    return Orders(summary, search.failures, search.fullest)


class _Search:
    def __init__(self, node: NodeState, pods: Sequence[Pod]) -> None:
        self._empty = self.fullest = node
        self._pods = pods
        self._groups: dict[Hashable, list[Pod]] = {}
        for pod in pods:
            self._groups.setdefault(shape_key(pod), []).append(pod)
        self.failures: dict[Hashable, Failure] = {}
        self._spent = 0

    def try_all(self) -> bool:
        """Tries every order breadth first, merging those that leave the same node. False if that takes too long."""
        groups = list(self._groups.values())
        if math.prod(len(group) + 1 for group in groups) * STEPS_A_CONTAINER > MAX_STEPS:
            return False
        frontier: list[tuple[tuple[int, ...], tuple[Pod, ...], NodeState]] = [((0,) * len(groups), (), self._empty)]
        for _ in self._pods:
            following = {}
            for arrived, order, node in frontier:
                for index, group in enumerate(groups):
                    if self._spent > MAX_STEPS:
                        return False
                    if arrived[index] < len(group):
                        pod = group[arrived[index]]
                        after = self._arrive(node, order, pod)
                        counts = (*arrived[:index], arrived[index] + 1, *arrived[index + 1 :])
                        following[counts, _state_key(after)] = counts, (*order, pod), after
            frontier = list(following.values())
        return True

    def sample(self) -> int:
        """Tries the likely orders, and returns their number."""
        self._spent = tried = 0
        for order in self._likely_orders():
            node = self._empty
            for position, pod in enumerate(order):
                node = self._arrive(node, order[:position], pod)
            tried += 1
            if tried >= MAX_SAMPLED_ORDERS or (self._spent > MAX_STEPS and tried >= 3):
                break
        return tried

    def _likely_orders(self) -> Iterator[tuple[Pod, ...]]:
        """Largest first (the best packing), smallest first (the worst), then shuffles with each shape in turn last."""
        ascending = sorted(self._pods, key=_size)
        yield from (tuple(reversed(ascending)), tuple(ascending), tuple(self._pods))
        groups = sorted(self._groups.values(), key=lambda group: _size(group[0]), reverse=True)
        for seed, (last, *_) in enumerate(cycle(groups)):
            yield (*_shuffled([pod for pod in self._pods if pod is not last], seed), last)

    def _arrive(self, node: NodeState, before: tuple[Pod, ...], pod: Pod) -> NodeState:
        budget = Budget()
        outcome = admit(node, pod, budget)
        self._spent += budget.spent + STEPS_A_CONTAINER * len(pod.containers) + len(node.pods) // 2
        if isinstance(outcome, Rejected):
            known = self.failures.get(shape := shape_key(pod))
            if known is None or len(before) < len(known.before):
                self.failures[shape] = Failure(before, node, pod)
        elif len(outcome.node.pods) > len(self.fullest.pods):
            self.fullest = outcome.node
        return outcome.node


def _state_key(node: NodeState) -> Hashable:
    """All of a node's state that a later admission reads."""
    memory = node.memory
    free = tuple(size for pool in memory.free.values() for size in pool.values())
    groups = frozenset(memory.groups.items()), frozenset(memory.blocks.items())
    return frozenset(node.pods), node.shared_cpus, node.held_devices, free, groups


def _shuffled(pods: Sequence[Pod], seed: int) -> list[Pod]:
    places = sorted(range(len(pods)), key=lambda place: blake2b(f"{seed} {place}".encode()).digest())
    return [pods[place] for place in places]


def _size(pod: Pod) -> tuple[int, ...]:
    request = pod.effective_request
    devices = sum(size.milli for resource, size in request.items() if is_extended(resource))
    return devices, request.get(CPU, ZERO).milli, request.get(MEMORY, ZERO).milli
