import pytest

from numaward.kubernetes.manifests.scenario import parse_scenario
from numaward.model.idset import IdSet
from numaward.model.settings import CpuCheckpoint
from numaward.placement.startup import check_cpu_checkpoint, start_node
from tests.support.placing import STATIC_MEMORY, machine, node, recorded, shape_of


@pytest.mark.parametrize(
    ("name", "code", "advice"),
    [
        ("field-cases.F5a-default-limit", "too_many_numa_nodes", 'max-allowable-numa-nodes: "34"'),
        ("field-cases.F7a", "checkpoint_policy", "drain the node"),
        ("field-cases.F7b", "checkpoint_cpus", "drain the node"),
        ("field-cases.F7c", "no_reserved_cpu", "set reservedSystemCPUs"),
        ("startup.reserved-cpu-missing", "reserved_cpu_missing", "names 99"),
        ("startup.alpha-option-without-gate", "option_needs_gate", "CPUManagerPolicyAlphaOptions"),
        ("startup.option-with-policy-none", "options_without_static", "remove the options"),
        ("startup.uncore-and-across-numa", "conflicting_options", "remove one"),
        ("startup.align-by-socket-more-sockets-than-nodes", "option_unfit_for_machine", "remove the option"),
        ("startup.reserved-memory-wrong-sum", "reserved_memory_sum", "exactly 1124Mi"),
        ("startup.reserved-memory-missing-node", "reserved_memory_node", "the nodes are 0-1"),
    ],
)
def test_a_recorded_refusal_has_its_own_cause_and_way_out(name, code, advice):
    trace = recorded(name)
    scenario = parse_scenario(trace)
    refusal = start_node(machine(shape_of(trace)), scenario.settings, checkpoint=scenario.checkpoint)
    assert refusal.code == code
    assert advice in refusal.message


@pytest.mark.parametrize(
    ("config", "text"),
    [
        ({"cpuManagerPolicyOptions": {"full-pcpu-only": "true"}}, "did you mean full-pcpus-only?"),
        ({"cpuManagerPolicyOptions": {"full-pcpus-only": "yes"}}, 'write "true" or "false"'),
        ({"memoryManagerPolicy": "static"}, "write one of None, Static"),
        ({"kubeReserved": {"memory": "1Ti"}}, "of memory is reserved"),
        ({"systemReservedCgroup": "/system.slice"}, "does not go with systemReservedCgroup"),
        (STATIC_MEMORY | {"evictionHard": {"memory.available": "5%"}}, "reservedMemory comes to 100Mi"),
    ],
)
def test_mistakes_in_settings_are_named(config, text):
    assert text in node(**config).message


@pytest.mark.parametrize(
    ("shared", "pinned", "code"),
    [("0-13", "14-15", None), ("1-15", "0", "checkpoint_reserved_cpus"), ("0-15", "3", "checkpoint_inconsistent")],
)
def test_a_checkpoint_with_pods(shared, pinned, code):
    checkpoint = CpuCheckpoint("static", IdSet.parse(shared), {"uid": {"app": IdSet.parse(pinned)}})
    refusal = check_cpu_checkpoint(node().setup, checkpoint)
    assert (refusal and refusal.code) == code
