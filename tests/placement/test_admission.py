from dataclasses import replace

import pytest

from kubeletref.machines import SHAPES
from numaward.host.root import MemoryRoot
from numaward.host.topology import read_machine
from numaward.kubernetes.kubelet.config import parse_kubelet_settings
from numaward.model.decision import Cause, CauseCode
from numaward.model.pod import NVIDIA_GPU
from numaward.placement.admission import admit, list_hints
from numaward.placement.releases import AGENT_RELEASE, V1_34
from numaward.placement.startup import start_node
from tests.support.machines import machine_tree
from tests.support.placing import STATIC, STATIC_MEMORY, before_step, container, gpus_on, node, pod, recorded

SINGLE = {"topologyManagerPolicy": "single-numa-node"}


def test_cpus_follow_the_gpu():
    decision = admit(node(devices=gpus_on(1), **SINGLE), pod("train", container(4, gpus=1))).decision
    (placed,) = decision.containers
    assert (str(placed.cpus), str(placed.numa_nodes), placed.devices[0].id) == ("4-5,12-13", "1", "gpu0")
    assert str(decision.shared_cpus) == "0-3,6-11,14-15"


@pytest.mark.parametrize(
    ("config", "held", "asked", "reason", "cause"),
    [
        (SINGLE, [], container(9), "TopologyAffinityError", Cause(CauseCode.TOO_WIDE, "cpu", "app")),
        (SINGLE, [4, 5], container(4), "TopologyAffinityError", Cause(CauseCode.FRAGMENTED, "cpu", "app")),
        (SINGLE, [6, 6], container(4), "TopologyAffinityError", Cause(CauseCode.INSUFFICIENT, "cpu", "app")),
        (
            SINGLE,
            [8],
            container(2, gpus=1),
            "TopologyAffinityError",
            Cause(CauseCode.NO_COMMON_NODE, NVIDIA_GPU, "app"),
        ),
        ({}, [], container(16), "UnexpectedAdmissionError", Cause(CauseCode.INSUFFICIENT, "cpu", "app")),
        ({}, [14], container("1500m"), "OutOfcpu", Cause(CauseCode.INSUFFICIENT, "cpu")),
        ({"maxPods": 1}, [1], container(1), "OutOfpods", Cause(CauseCode.INSUFFICIENT, "pods")),
        (
            {"topologyManagerPolicy": "restricted"},
            [],
            container(10, gpus=1),
            "TopologyAffinityError",
            Cause(CauseCode.MIXED_WIDTHS, "cpu", "app"),
        ),
        (
            STATIC_MEMORY,
            [],
            container(1, "1500m"),
            "UnexpectedAdmissionError",
            Cause(CauseCode.FRACTIONAL_BYTES, "memory", "app"),
        ),
    ],
)
def test_a_refusal_carries_its_cause(config, held, asked, reason, cause):
    state = node(devices=gpus_on(1), pods=[pod(f"p{i}", container(n)) for i, n in enumerate(held)], **config)
    decision = admit(state, pod("late", asked)).decision
    assert (decision.admitted, decision.reason, decision.cause) == (False, reason, cause)


@pytest.mark.parametrize(
    ("trace", "step", "code"),
    [("F1", 1, "tied_to_init"), ("F2", 0, "no_whole_cores"), ("F2", -1, "partial_core"), ("F4", 1, "memory_groups")],
)
def test_causes_of_recorded_refusals(trace, step, code):
    assert admit(*before_step(recorded(f"field-cases.{trace}"), step)).decision.cause.code == code


@pytest.mark.parametrize(("trace", "numa_node"), [("F5a", "1"), ("F5b", "0")])
def test_pods_that_the_kubelet_takes_minutes_over(trace, numa_node):
    cut = recorded(f"field-cases.{trace}")
    outcome = admit(*before_step(cut | {"steps": [cut["cut_short"]["step"]]}, 0))
    assert str(outcome.decision.containers[0].numa_nodes) == numa_node


def test_an_unknown_disk_size_is_not_passed_off_as_checked():
    decision = admit(node(), pod("p", container(1, **{"ephemeral-storage": "1Ti"}))).decision
    assert decision.admitted
    assert "ephemeral-storage" in str(decision.unchecked[0])


def test_hints_are_bounded_on_many_nodes():
    state = node(SHAPES["gen-epyc-2s-24n"])
    (hints,) = list_hints(state, pod("p", container(8)), limit=25)
    assert hints.truncated
    assert [(str(hint.numa_nodes), hint.preferred) for hint in hints.hints[21:]] == [
        ("22", True),
        ("23", True),
        ("0-1", False),
        ("0,2", False),
    ]


@pytest.mark.parametrize(("release", "cpus"), [(V1_34, "0,8"), (AGENT_RELEASE, "1,9")])
def test_only_the_kubelet_gives_away_a_taken_sibling_where_cores_differ_in_size(release, cpus):
    files, links = machine_tree()
    files["sys/devices/system/cpu/online"] = "0-11\n"  # node 1 loses its second threads
    hybrid = read_machine(MemoryRoot(files, links))
    state = start_node(hybrid, parse_kubelet_settings(STATIC), release=release)
    state = replace(state, shared_cpus=state.shared_cpus & hybrid.numa_nodes[0].cpus)
    assert str(admit(state, pod("p", container(2))).pod.cpus) == cpus
