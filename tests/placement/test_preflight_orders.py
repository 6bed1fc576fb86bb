import itertools
import random

import pytest

from kubeletref.machines import SHAPES
from numaward.model.pod import Container, Resources
from numaward.model.preflight import NodePods, PodOutcome
from numaward.model.quantity import Quantity
from numaward.placement.admission import replay
from numaward.placement.preflight import orders
from numaward.placement.preflight.pods import judge_pods
from tests.support.placing import STATIC_MEMORY, container, gpus_on, node, pod

SINGLE = {"topologyManagerPolicy": "single-numa-node"}


def judged(state, *pods):
    return judge_pods(state, NodePods(pods), pinning_expected=True)


def pods_of(*cpus):
    return [pod(f"p{index}", container(count)) for index, count in enumerate(cpus)]


def burstable(name, request, limit):
    return Container(name, Resources({"cpu": Quantity.parse(request)}, {"cpu": Quantity.parse(limit)}))


def assert_orders_fail_again(state, pods, verdict):
    by_ref = {each.ref: each for each in pods}
    for forecast in verdict.forecasts:
        if order := forecast.failing_order:
            assert order[-1] == forecast.ref
            assert len(set(order)) == len(order)
            *_, (decision, _) = replay(state, [by_ref[ref] for ref in order])
            assert not decision.admitted
            assert decision == forecast.refusal


def test_small_pods_can_shut_out_a_large_one():
    verdict = judged(node(**SINGLE), *pods_of(4, 4, 7))
    assert [each.outcome for each in verdict.forecasts] == ["order_dependent"] * 3
    assert [ref.name for ref in verdict.forecasts[2].failing_order] == ["p0", "p1", "p2"]
    assert verdict.search.exhaustive
    assert not verdict.blockers


def test_pods_that_fit_in_total_but_in_no_order_are_a_blocker():
    (blocker,) = judged(node(**SINGLE), *pods_of(5, 5, 5)).blockers
    assert blocker.code == "pods_do_not_fit"
    assert "every arrival order" in blocker.problem


def test_unpinned_pods_count_once_the_totals_do_not_fit():
    verdict = judged(node(), pod("a", container(10)), pod("b", burstable("app", "6", "8")))
    assert "request 16 of cpu, and the node allows 15" in verdict.blockers[0].problem
    assert [each.refusal.reason for each in verdict.forecasts] == ["OutOfcpu", "OutOfcpu"]


@pytest.mark.parametrize(
    ("containers", "outcome", "at_fault"),
    [
        ([container(2)], "pinned", []),
        ([container(2), container("100m", name="proxy")], "pinned", []),
        ([container("500m")], "shared", []),
        ([burstable("app", "2", "4")], "shared", []),
        ([container("1500m")], "unpinned_by_surprise", ["app"]),
        ([container("1500m"), container(1, name="proxy")], "unpinned_by_surprise", ["app"]),
        ([container(2), burstable("proxy", "100m", "500m")], "unpinned_by_surprise", ["proxy", "proxy"]),
        ([container(9)], "never_admitted", []),
    ],
)
def test_a_pod_alone(containers, outcome, at_fault):
    verdict = judged(node(**SINGLE), pod("a", *containers))
    (forecast,) = verdict.forecasts
    assert (forecast.outcome, [fault.container for fault in forecast.pin_faults]) == (outcome, at_fault)
    assert bool(verdict.blockers) == (outcome == "never_admitted")


def test_the_shared_pool_is_set_against_what_runs_in_it():
    pool = judged(node(), pod("a", container(8), container("250m", name="b")), pod("c", container("1500m"))).shared_pool
    assert (str(pool.cpus), str(pool.reserved_cpus), str(pool.requested)) == ("0-3,8-11", "0", "1750m")


def test_a_device_that_was_not_found_is_unchecked():
    (gap,) = judged(node(), pod("a", container(2, gpus=1))).unchecked
    assert "nvidia.com/gpu" in str(gap)


@pytest.mark.parametrize("seed", range(25))
def test_the_exhaustive_search_equals_trying_every_permutation(seed):
    chance = random.Random(seed)
    policy = chance.choice(["single-numa-node", "restricted", "best-effort"])
    state = node(devices=gpus_on(0, 0, 1, 1), topologyManagerPolicy=policy, **chance.choice([{}, STATIC_MEMORY]))
    sizes = [
        (chance.choice([1, 2, 4, 6, "900m"]), chance.choice(["1Gi", "7Gi"]), chance.choice([None, 1])) for _ in "abc"
    ]
    chosen = chance.choices(sizes, k=4)
    pods = [pod(f"p{index}", container(cpu, memory, gpus=gpus)) for index, (cpu, memory, gpus) in enumerate(chosen)]
    refused = [
        {each.ref for each, (decision, _) in zip(order, replay(state, order), strict=True) if not decision.admitted}
        for order in itertools.permutations(pods)
    ]
    verdict = judged(state, *pods)
    assert verdict.search.exhaustive
    assert {each.ref for each in verdict.forecasts if each.refusal} == set().union(*refused)
    assert bool(verdict.blockers) == all(refused)
    assert_orders_fail_again(state, pods, verdict)


def test_many_pods_are_sampled_the_same_way_each_time(monkeypatch):
    monkeypatch.setattr(orders, "MAX_STEPS", 20_000)
    state = node(SHAPES["gen-dgx-2n"], **SINGLE)
    pods = [pod(f"p{index}", container(cpus, f"{index + 1}Mi")) for index, cpus in enumerate([9] * 13 + [105])]
    verdict = judged(state, *pods)
    assert not verdict.search.exhaustive
    assert verdict.search.orders_tried > 3
    assert verdict.forecasts[-1].outcome is PodOutcome.ORDER_DEPENDENT
    assert verdict == judged(state, *pods)
    assert_orders_fail_again(state, pods, verdict)
