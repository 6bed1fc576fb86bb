import gzip
import json

import pytest
import yaml

from numaward.kubernetes.kubelet.checkpoints import parse_cpu_checkpoint
from numaward.kubernetes.manifests.scenario import parse_scenario, read_scenario
from numaward.model.decision import PluginDevice
from numaward.model.errors import InputError
from numaward.model.idset import IdSet
from numaward.model.pod import Pod, PodRef
from numaward.model.quantity import Quantity
from numaward.model.settings import CpuCheckpoint
from tests.support import needs

GPU = {"resource": "nvidia.com/gpu", "id": "gpu0", "numa": [1]}


def add(limits=None, **metadata):
    spec = {"containers": [{"name": "app", "resources": {"limits": limits}}], "resources": {"limits": {"cpu": 9}}}
    return {"add": {"metadata": metadata, "spec": spec}, "expect": "never read"}


@pytest.mark.parametrize("dump", [json.dumps, yaml.safe_dump])
def test_a_scenario_is_read(tmp_path, dump):
    document = {
        "config": {"cpuManagerPolicy": "static"},
        "devices": [GPU, GPU | {"id": "any", "numa": []}],
        "cpu_checkpoint": {"policyName": "static", "defaultCpuSet": "0-3"},
        "start": "never read",
        "steps": [add(name="a"), add(name="a", namespace="n"), {"remove": "n/a"}, {"remove": "a"}],
    }
    (tmp_path / "scenario").write_text(dump(document))
    scenario = read_scenario(tmp_path / "scenario")
    assert scenario.settings.cpu_policy == "static"
    assert scenario.devices == (
        PluginDevice("nvidia.com/gpu", "gpu0", IdSet([1])),
        PluginDevice("nvidia.com/gpu", "any"),
    )
    assert scenario.checkpoint == CpuCheckpoint("static", IdSet(range(4)))
    assert scenario.steps[2:] == (PodRef("n", "a"), PodRef("default", "a"))


def test_its_pods_are_not_validated_and_only_their_containers_get_defaults():
    (pod,) = parse_scenario({"config": {}, "steps": [add({"cpus": 1}, name="a")]}).steps
    assert (pod.containers[0].resources.requests, pod.resources.requests) == ({"cpus": Quantity.of(1)}, {})


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"config": None}, "scenario, config: is missing"),
        ({"steps": None}, "scenario, steps: is missing"),
        ({"steps": [{"delete": "a"}]}, "scenario, steps[0]: must do one thing"),
        ({"steps": [add(name="a"), {"remove": "b"}]}, "scenario, steps[1].remove: no earlier step adds default/b"),
        ({"steps": [add({"cpu": "x"}, name="a")]}, "scenario, steps[0].add.spec.containers[0].resources.limits.cpu:"),
        ({"devices": [GPU, GPU]}, 'scenario, devices[1].id: "gpu0" is listed twice'),
        ({"devices": [GPU | {"numa": [10**12]}]}, "scenario, devices[0].numa[0]: must be a whole number from 0 to"),
        ({"devices": [GPU | {"nmua": [1]}]}, "scenario, devices[0].nmua: is not a field here; write numa"),
        ({"cpu_checkpoint": {}}, "scenario, cpu_checkpoint.policyName: is missing"),
    ],
)
def test_a_malformed_scenario_is_refused(change, message):
    with pytest.raises(InputError) as caught:
        parse_scenario({"config": {}, "steps": []} | change)
    assert str(caught.value).startswith(message)


def test_a_whole_trace_file_is_refused(tmp_path):
    (tmp_path / "traces.jsonl").write_text('{"config": {}, "steps": []}\n' * 3)
    with pytest.raises(InputError, match="holds 3 documents; give one scenario"):
        read_scenario(tmp_path / "traces.jsonl")


def test_a_checkpoints_entries_are_read():
    state = {"policyName": "static", "defaultCpuSet": "0,3", "entries": {"uid": {"app": "1-2"}}, "checksum": 0}
    assert parse_cpu_checkpoint(state) == CpuCheckpoint("static", IdSet([0, 3]), {"uid": {"app": IdSet([1, 2])}})


def test_every_recorded_trace_is_a_scenario():
    files = needs.shared("kubelet-reference/traces").glob("*.jsonl.gz")
    traces = [json.loads(line) for file in files for line in gzip.decompress(file.read_bytes()).splitlines()]
    assert traces
    for trace in traces:
        scenario = parse_scenario(trace)
        assert [isinstance(step, Pod) for step in scenario.steps] == ["add" in step for step in trace["steps"]]
        assert scenario.settings.cpu_options == trace["config"].get("cpuManagerPolicyOptions", {})
        assert scenario.settings.memory_policy == trace["config"].get("memoryManagerPolicy", "None")
