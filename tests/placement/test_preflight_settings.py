import pytest

from kubeletref.machines import SHAPES
from numaward.kubernetes.kubelet.config import parse_kubelet_settings
from numaward.placement.policy import StartupRefusal
from numaward.placement.preflight.rollout import threat_to_running_pods
from numaward.placement.preflight.settings_faults import settings_faults
from numaward.placement.preflight.traps import traps
from numaward.placement.releases import V1_34
from numaward.placement.startup import start_node
from numaward.placement.view import kubelet_view
from tests.support.placing import STATIC, STATIC_MEMORY, TRACES, gpus_on, machine, node, read_traces, shape_of

FULL_CORES = {"cpuManagerPolicyOptions": {"full-pcpus-only": "true"}}


@pytest.mark.parametrize(
    ("config", "codes"),
    [
        (STATIC, []),
        ({"cpuManagerPolicy": "static"}, ["no_reserved_cpu"]),
        ({"cpuManagerPolicy": "static", "featureGates": {"CPUManager": True}}, ["bad_feature_gate", "no_reserved_cpu"]),
        ({"cpuManagerPolicy": "Static"} | FULL_CORES, ["unknown_policy", "no_reserved_cpu"]),
        (STATIC | {"reservedSystemCPUs": "99"} | FULL_CORES, ["reserved_cpu_missing"]),
        ({"cpuManagerPolicy": "static", "kubeReserved": {"cpu": "99"}}, ["reservation_too_large"]),
        (STATIC_MEMORY | {"kubeReserved": {"memory": "9Ti"}}, ["reservation_too_large"]),
        (
            {"cpuManagerPolicyOptions": {"full-pcpus-only": "true", "align-by-socket": "true"}},
            ["options_without_static"],
        ),
        (
            {
                "cpuManagerPolicy": "static",
                "cpuManagerPolicyOptions": {"full-pcpu-only": "true", "align-by-socket": "true"},
                "topologyManagerPolicy": "single",
                "topologyManagerPolicyOptions": {"prefer-closest-numa-nodes": "maybe"},
                "memoryManagerPolicy": "Static",
            },
            [
                "unknown_policy",
                "bad_option_value",
                "no_reserved_cpu",
                "unknown_option",
                "option_needs_gate",
                "reserved_memory_sum",
            ],
        ),
    ],
)
def test_every_fault_is_found_and_none_follows_from_another(config, codes):
    blockers, _ = settings_faults(kubelet_view(machine()), V1_34, parse_kubelet_settings(config))
    assert [blocker.code for blocker in blockers] == codes


def test_there_are_faults_exactly_where_a_recorded_configuration_is_refused():
    verdicts = set()
    for trace in (trace for path in TRACES.glob("*.jsonl.gz") for trace in read_traces(path)):
        if any(trace["config"].get(count, 0) < 0 for count in ("maxPods", "podsPerCore")):
            continue  # the reader refuses these
        hardware, settings = machine(shape_of(trace)), parse_kubelet_settings(trace["config"])
        outcome = start_node(hardware, settings)
        blockers, _ = settings_faults(kubelet_view(hardware), V1_34, settings)
        codes = {blocker.code for blocker in blockers}
        refused = isinstance(outcome, StartupRefusal)
        assert outcome.code in codes if refused else not codes, trace["name"]
        verdicts.add(refused)
    assert verdicts == {True, False}


@pytest.mark.parametrize(
    ("shape", "config", "codes"),
    [
        ("gen-f5b", STATIC_MEMORY | {"topologyManagerPolicy": "restricted"}, ["slow_admission"]),
        ("gen-f5b", STATIC_MEMORY | {"topologyManagerPolicy": "single-numa-node"}, []),
        ("gen-f5b-4n", STATIC_MEMORY | {"topologyManagerPolicy": "restricted"}, []),
        (
            "gen-epyc-2s-16n",
            {
                "topologyManagerPolicy": "single-numa-node",
                "topologyManagerPolicyOptions": {"max-allowable-numa-nodes": "16"},
            },
            ["slow_admission"],
        ),
        ("gen-f2", FULL_CORES | {"reservedSystemCPUs": "1,6"}, ["reserved_cpus_split_cores"]),
        ("gen-f2", FULL_CORES | {"reservedSystemCPUs": "0,6"}, []),
        ("gen-f2", {"cpuManagerPolicy": "none", "topologyManagerPolicy": "restricted"}, ["topology_without_static"]),
    ],
)
def test_known_traps(shape, config, codes):
    assert [trap.code for trap in traps(node(SHAPES[shape], gpus_on(0), **config), None)] == codes


@pytest.mark.parametrize(
    ("old", "new", "drains"),
    [
        ({}, {"maxPods": 200}, False),
        ({}, {"topologyManagerPolicy": "best-effort"}, False),
        ({"topologyManagerPolicy": "single-numa-node"}, {"topologyManagerPolicy": "restricted"}, False),
        ({"topologyManagerPolicy": "restricted"}, {"topologyManagerPolicy": "single-numa-node"}, True),
        ({}, FULL_CORES, True),
        (FULL_CORES, FULL_CORES, False),
    ],
)
def test_only_stricter_rules_threaten_running_pods(old, new, drains):
    setup = node(**new).setup
    assert bool(threat_to_running_pods(parse_kubelet_settings(STATIC | old), setup)) == drains
