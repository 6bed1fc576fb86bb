import json
import subprocess

import pytest

from kubeletref.machines import SHAPES
from tests.support.commands import refusal, run, run_json
from tests.support.machines import SMALL, machine_tree, write_tree
from tests.support.needs import REPOSITORY
from tests.support.placing import STATIC, STATIC_MEMORY, recorded

HEADER = {"apiVersion": "kubelet.config.k8s.io/v1beta1", "kind": "KubeletConfiguration"}
CPU_FILE, MEMORY_FILE, CURRENT = (
    f"var/lib/kubelet/{name}" for name in ("cpu_manager_state", "memory_manager_state", "config.yaml")
)
UNMANAGED = {CPU_FILE: {"policyName": "none"}, MEMORY_FILE: {"policyName": "None"}, CURRENT: HEADER}
PINNING = UNMANAGED | {CPU_FILE: {"policyName": "static", "defaultCpuSet": "0-15"}, CURRENT: HEADER | STATIC}
EXAMPLES = REPOSITORY / "examples"


@pytest.fixture
def arguments(tmp_path):
    def write(config, files=None, shape=SMALL):
        tree, links = machine_tree(shape)
        extra = {path: each if isinstance(each, str) else json.dumps(each) for path, each in (files or {}).items()}
        root = write_tree(tmp_path / "root", tree | extra, links)
        (tmp_path / "new.json").write_text(json.dumps(HEADER | config))
        return "preflight", "--root", root, "--kubelet-config", tmp_path / "new.json"

    return write


def codes(verdict):
    return [blocker["code"] for blocker in verdict["blockers"]]


def commands(verdict):
    return [command for step in verdict["rollout"] for command in step["commands"]]


def listed(*nodes, cpu="2"):
    spec = {"containers": [{"name": "app", "resources": {"limits": {"cpu": cpu, "memory": "1Gi"}}}]}
    pods = [
        {"metadata": {"name": f"p{index}"}, "spec": spec | {"nodeName": node}, "status": {"phase": "Running"}}
        for index, node in enumerate(nodes)
    ]
    return json.dumps({"kind": "PodList", "items": pods})


@pytest.mark.parametrize(
    ("case", "code", "advice"),
    [
        ("F7a", "checkpoint_policy", "drain the node, stop the kubelet and remove cpu_manager_state"),
        ("F7b", "checkpoint_cpus", "drain the node, stop the kubelet and remove cpu_manager_state"),
        ("F7c", "no_reserved_cpu", "set reservedSystemCPUs"),
    ],
)
def test_configurations_that_stopped_the_real_kubelet(arguments, tmp_path, case, code, advice):
    trace = recorded(f"field-cases.{case}")
    files = {CPU_FILE: trace["cpu_checkpoint"]} if "cpu_checkpoint" in trace else {}
    verdict = run_json(*arguments(trace["config"], files, SHAPES["gen-f7"]), status=1)
    assert (verdict["starts"], codes(verdict)) == (False, [code])
    assert advice in verdict["blockers"][0]["way_out"]
    assert all((tmp_path / "root" / path).exists() for path in files)


def test_every_blocker_is_reported(arguments):
    config = {"cpuManagerPolicy": "static", "cpuManagerPolicyOptions": {"whole-cores": True}} | STATIC_MEMORY
    verdict = run_json(*arguments(config, UNMANAGED), status=1)
    stale = ["checkpoint_policy", "memory_checkpoint_policy"]
    assert codes(verdict) == ["wrong_type", "no_reserved_cpu", "unknown_option", *stale]
    assert verdict["rollout"] == []


def test_only_the_stale_checkpoint_is_to_be_removed(arguments):
    assert commands(run_json(*arguments(STATIC, UNMANAGED), "--node-name", "w1", status=1)) == [
        "kubectl drain node/w1 --ignore-daemonsets",
        "sudo systemctl stop kubelet",
        "sudo rm -f /var/lib/kubelet/cpu_manager_state",
        "sudo systemctl start kubelet",
        "kubectl uncordon node/w1",
    ]


def test_a_harmless_change_needs_no_drain(arguments):
    verdict = run_json(*arguments(STATIC | {"maxPods": 200}, PINNING), "--kubelet-version", "1.34")
    assert (verdict["starts"], verdict["unchecked"], verdict["warnings"]) == (True, [], [])
    assert commands(verdict) == ["sudo systemctl restart kubelet"]


@pytest.mark.parametrize(
    ("reserved_on", "lost_bytes", "difference"),
    [(0, 0, None), (1, 0, "100Mi of memory reserved on node 0"), (0, 4096, "of memory in all on node 1")],
)
def test_a_memory_checkpoint_of_the_real_kubelet(arguments, reserved_on, lost_bytes, difference):
    state = json.loads((REPOSITORY / "tests/data/preflight/memory_manager_state").read_text())
    state["machineState"]["1"]["memoryMap"]["memory"]["total"] += lost_bytes
    config = STATIC_MEMORY | {"reservedMemory": [{"numaNode": reserved_on, "limits": {"memory": "100Mi"}}]}
    line = arguments(config, UNMANAGED | {MEMORY_FILE: state}, SHAPES["gen-xeon-2s-snc2"])
    verdict = run_json(*line, status=int(bool(difference)))
    assert codes(verdict) == ["memory_checkpoint_sizes"] * bool(difference)
    assert not difference or difference in verdict["blockers"][0]["problem"]


def test_a_damaged_checkpoint_is_a_blocker(arguments):
    assert codes(run_json(*arguments(STATIC, PINNING | {CPU_FILE: "{"}), status=1)) == ["checkpoint_malformed"]


def test_an_unread_checkpoint_leads_the_text_and_goes_if_the_policy_changes(arguments):
    text = run(*arguments(STATIC, {CURRENT: HEADER})).stdout
    assert text.startswith("Not checked: cpu_manager_state")
    assert "rm -f /var/lib/kubelet/cpu_manager_state" in text
    assert "rm -f /var/lib/kubelet/memory_manager_state" not in text


@pytest.mark.parametrize(
    ("version", "config", "blocked"),
    [("1.35.2", {}, True), ("1.35", {"failCgroupV1": False}, False), ("1.34", {}, False)],
)
def test_cgroup_v1(arguments, version, config, blocked):
    line = arguments(config, {"sys/fs/cgroup/cpu/cpu.shares": "1024"})
    assert codes(run_json(*line, "--kubelet-version", version, status=int(blocked))) == ["cgroup_v1"] * blocked


def test_the_examples(arguments):
    line = *arguments({})[:-1], EXAMPLES / "kubelet-config.yaml", "--pods", EXAMPLES / "node-pods.yaml"
    verdict = run_json(*line)
    pods = {pod["name"]: pod for pod in verdict["pods"]}
    assert [pod["outcome"] for pod in pods.values()] == ["pinned", "pinned", "unpinned_by_surprise", "shared"]
    assert pods["api"]["pin_faults"][0]["field"] == "spec.containers[1].resources.requests.cpu"
    assert verdict["shared_pool"] == {"cpus": "0,2-3,8,10-11", "reserved_cpus": "0,8", "requested_cores": 2.3}


def test_a_failing_order_is_printed(arguments):
    pods = json.loads(listed("w1", "w1", cpu="4"))
    pods["items"].append(json.loads(listed("w1", "w1", "w1", cpu="7"))["items"][2])
    line = *arguments(STATIC | {"topologyManagerPolicy": "single-numa-node"}), "--pods", "-"
    done = run(*line, stdin=json.dumps(pods))
    assert done.returncode == 0
    assert "One such order: default/p1, default/p2, then default/p0" in " ".join(done.stdout.split())


def test_pods_of_several_nodes_are_not_mixed(arguments):
    line, pods = (*arguments(STATIC), "--pods", "-"), listed("w1", "w2", None)
    assert "choose one with --node-name" in refusal(*line, stdin=pods)
    assert "one of w1, w2" in refusal(*line, "--node-name", "w3", stdin=pods)
    assert [pod["name"] for pod in run_json(*line, "--node-name", "w2", stdin=pods)["pods"]] == ["p1"]


def test_a_manifest_that_the_api_server_would_refuse_is_a_blocker(arguments):
    spec = {"containers": [{"name": "app", "resources": {"requests": {"cpu": 2}, "limits": {"cpu": 1}}}]}
    workload = {"kind": "Deployment", "metadata": {"name": "web"}, "spec": {"template": {"spec": spec}}}
    verdict = run_json(*arguments(STATIC), "--pods", "-", stdin=json.dumps(workload), status=1)
    assert (verdict["starts"], verdict["pods"][0]["reason"]) == (True, "invalid")


@pytest.mark.parametrize("name", ["it's $(a) b", "long-name." * 12, "odd 'name' " * 12])
def test_a_printed_command_can_be_pasted_whatever_the_name(arguments, name):
    text = run(*arguments(STATIC, UNMANAGED), "--node-name", name, env={"COLUMNS": "80"}).stdout
    command = text[text.index("kubectl uncordon") :]
    echoed = subprocess.run(["sh", "-c", f"printf '%s\\n' {command}"], capture_output=True, text=True, check=True)
    assert echoed.stdout.splitlines() == ["kubectl", "uncordon", f"node/{name}"]


def test_without_pods_the_pool_is_said_to_be_the_empty_nodes(arguments):
    held = {"policyName": "static", "defaultCpuSet": "0,2-15", "entries": {"uid": {"app": "1"}}}
    text = run(*arguments(STATIC, PINNING | {CPU_FILE: held})).stdout
    assert "16 CPUs (0-15), 1 of them reserved. That is on the empty node" in text
