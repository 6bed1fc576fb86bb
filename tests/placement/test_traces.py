"""Every decision recorded from the real kubelet is repeated exactly."""

import copy

import pytest

from kubeletref.compare import first_mismatch, load_machine
from numaward.kubernetes.manifests.scenario import parse_scenario
from numaward.model.quantity import Quantity
from numaward.placement.releases import release_of
from numaward.placement.startup import start_node
from tests.support import needs
from tests.support.placing import TRACES, machine, read_traces, recorded, shape_of

THEMES = [
    *("cpu-basic", "cpu-options", "topology", "memory", "devices", "init-containers"),
    *("discovery", "many-numa", "edge-cases", "startup", "field-cases"),
]


def assert_matches(trace, hardware):
    assert first_mismatch(trace, hardware) is None, trace["name"]
    if "start" in trace:
        state = start_node(hardware, parse_scenario(trace).settings, release=release_of(trace["kubelet"]))
        allocatable = {name: Quantity.parse(size) for name, size in trace["start"]["allocatable"].items()}
        assert state.setup.allocatable == allocatable, trace["name"]
        assert str(state.free_cpus) == trace["start"]["allocatable_cpus"], trace["name"]


@pytest.mark.parametrize("path", sorted(TRACES.iterdir()), ids=lambda path: path.name)
def test_traces_of_made_up_machines(path):
    traces = read_traces(path)
    assert traces
    for trace in traces:
        assert_matches(trace, machine(shape_of(trace)))


@pytest.mark.slow
def test_traces_of_captured_machines():
    paths = [needs.shared(f"kubelet-reference/traces/{theme}.jsonl.gz") for theme in THEMES]
    traces = [trace for path in paths for trace in read_traces(path) if not trace["machine"].startswith("gen-")]
    assert len(traces) > 100
    for trace in traces:
        assert_matches(trace, load_machine(needs.shared(f"machines/{trace['machine']}")))


@pytest.mark.slow
@pytest.mark.parametrize("version", ["1.30.3", "1.31.4", "1.32.3", "1.33.4", "1.34.3"])
def test_traces_of_every_version(version):
    paths = [needs.shared(f"kubelet-reference/versions/{kind}-{version}.jsonl.gz") for kind in ("aimed", "generated")]
    traces = [trace for path in paths for trace in read_traces(path)]
    assert {trace["kubelet"] for trace in traces} == {f"v{version}"}
    for trace in traces:
        made_up = trace["machine"].startswith("gen-")
        hardware = machine(shape_of(trace)) if made_up else load_machine(needs.shared(f"machines/{trace['machine']}"))
        assert_matches(trace, hardware)


@pytest.mark.parametrize(
    ("name", "version"),
    [
        ("versions.memory-overlap.41", "v1.31.4"),
        ("versions.uncore-odd", "v1.33.4"),
        ("versions.pod-level-gate-on.41", "v1.33.4"),
        ("versions.pod-level-gate-off.41", "v1.33.4"),
        ("versions.eviction-merged-defaults", "v1.30.3"),
    ],
)
def test_an_older_kubelets_trace_differs_from_the_default_release(name, version):
    traces = read_traces(TRACES / "versions.jsonl.gz")
    trace = next(each for each in traces if (each["name"], each["kubelet"]) == (name, version))
    assert first_mismatch(trace | {"kubelet": None}, machine(shape_of(trace)))


def test_the_comparison_notices_one_wrong_cpu():
    trace = copy.deepcopy(recorded("field-cases.F1"))
    next(iter(trace["steps"][0]["expect"]["containers"].values()))["cpus"] = "63"
    assert "step 0, containers" in first_mismatch(trace, machine(shape_of(trace)))
