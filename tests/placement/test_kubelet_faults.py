"""Faults of the kubelet that its traces show: numaward warns of them, and does not repeat them where it places pods."""

from numaward.kubernetes.manifests.scenario import parse_scenario
from numaward.placement.admission import admit
from numaward.placement.releases import AGENT_RELEASE
from numaward.placement.startup import start_node
from tests.support.placing import STATIC_MEMORY, container, machine, node, pod, recorded, shape_of


def test_a_pod_that_crashes_the_kubelet_is_flagged():
    trace = recorded("corner-cases.odd-huge-pages")
    assert "panic" in trace["cut_short"]["why"]
    scenario = parse_scenario(trace | {"steps": [trace["cut_short"]["step"]]})
    (warning,) = admit(start_node(machine(), scenario.settings), scenario.steps[0]).decision.unchecked
    assert "crashes the kubelet" in str(warning)
    assert "hugepages-32Mi" in str(warning)
    assert not admit(node(**STATIC_MEMORY), pod("known", container(1, **{"hugepages-2Mi": "2Mi"}))).decision.unchecked


def test_reserving_more_memory_than_a_node_has():
    settings = parse_scenario(recorded("corner-cases.reserved-memory-beyond-its-node-best-effort")).settings
    (warning,) = start_node(machine(), settings).unchecked
    assert "memory of NUMA node 0" in str(warning)
    assert start_node(machine(), settings, release=AGENT_RELEASE).memory.free["memory"][0] == 0


def test_a_pod_on_which_the_kubelet_hangs_is_refused_only_in_its_name():
    trace = recorded("corner-cases.spread-hangs-on-half-cores")
    assert "no decision" in trace["cut_short"]["why"]
    scenario = parse_scenario(trace | {"steps": [trace["cut_short"]["step"]]})
    hardware, (wide,) = machine(shape_of(trace)), scenario.steps
    predicted = admit(start_node(hardware, scenario.settings), wide).decision
    assert not predicted.admitted
    assert "hangs" in predicted.message
    assert len(admit(start_node(hardware, scenario.settings, release=AGENT_RELEASE), wide).pod.cpus) == 96


def test_the_agent_keeps_to_the_best_spread():
    trace = recorded("corner-cases.spread-turns-to-a-short-node")
    assert not trace["steps"][0]["expect"]["admitted"]
    scenario = parse_scenario(trace)
    state = start_node(machine(shape_of(trace)), scenario.settings, release=AGENT_RELEASE)
    cpus = admit(state, scenario.steps[0]).pod.cpus
    assert [len(cpus & members) for members in state.setup.node_cpus.values() if cpus & members] == [7] * 7
