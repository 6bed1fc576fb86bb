import json

import pytest

from tests.support.agent import emptied_afterwards, pod_manifest, running_agent
from tests.support.commands import refusal, run, run_json
from tests.support.machines import machine_tree, write_tree

BURSTABLE = """
kind: Deployment
metadata: {name: api, namespace: shop}
spec:
  template:
    spec:
      containers:
        - {name: app, resources: {limits: {cpu: 4, memory: 1Gi}}}
        - {name: proxy, resources: {requests: {cpu: 100m}, limits: {cpu: 500m, memory: 64Mi}}}
"""
STATIC = 'cpuManagerPolicy: static\nreservedSystemCPUs: "0"\ntopologyManagerPolicy: single-numa-node\n'


@pytest.fixture(scope="module")
def agent():
    with running_agent() as started:
        yield started


def rejected_pod(**limits):
    """As `kubectl get pod -o json` prints it."""
    manifest = pod_manifest(**limits)
    return json.dumps(manifest | {"status": {"phase": "Failed", "reason": "TopologyAffinityError"}})


def test_the_agent_names_the_holders_of_what_is_short(agent):
    with emptied_afterwards(agent):
        for name in ("one", "two"):
            agent.client().allocate(pod=f"batch/{name}", cpus=5)
        asking = "explain", "-f", "-", "--socket", agent.query_socket
        result = run_json(*asking, stdin=rejected_pod(cpu=4), status=1)
        text = run(*asking, stdin=rejected_pod(cpu=4), env={"COLUMNS": "80"}).stdout
    assert (result["reason"], result["outlook"]) == ("TopologyAffinityError", "not_now")
    assert result["supplies"][0]["shares"] == [
        {"numa_nodes": "0", "free": 2, "total": 7, "holders": [{"pod": "batch/one", "amount": 5}]},
        {"numa_nodes": "1", "free": 3, "total": 8, "holders": [{"pod": "batch/two", "amount": 5}]},
    ]
    assert [fix["kind"] for fix in result["fixes"]] == ["manifest", "move_pods", "settings"]
    for expected in ("batch/one (5)", "Not now", "Ask for 3 CPUs instead of 4", "kubelet 1.34"):
        assert expected in text
    assert max(map(len, text.splitlines())) <= 80


@pytest.mark.parametrize(("manifest", "status"), [(BURSTABLE, 0), (rejected_pod(cpu=9), 1), (rejected_pod(cpu=-1), 1)])
def test_a_root_and_an_idle_agent_agree(agent, manifest, status):
    offline = run_json("explain", "-f", "-", "--root", agent.root, stdin=manifest, status=status)
    live = run_json("explain", "-f", "-", "--socket", agent.socket, stdin=manifest, status=status)
    for key in ("admitted", "reason", "containers", "outlook", "supplies", "pin_faults", "fixes"):
        assert offline[key] == live[key]


def test_the_field_that_unpins_a_workload_is_named(agent):
    text = run("explain", "-f", "-", "--root", agent.root, stdin=BURSTABLE).stdout
    assert "container proxy requests 100m of CPU with a limit of 500m" in text
    assert "spec.containers[1].resources.requests.cpu: 500m" in text


def test_the_pods_of_the_node_feed_the_out_of_checks(tmp_path):
    files, links = machine_tree()
    root = write_tree(tmp_path / "root", files | {"var/lib/kubelet/config.yaml": STATIC}, links)
    pods = tmp_path / "pods.json"
    pods.write_text(json.dumps({"kind": "List", "items": [pod_manifest("hog", cpu="14500m")]}))
    with running_agent(root=root) as beside_kubelet:
        for command in (
            ("explain", "--root", root),
            ("explain", "--socket", beside_kubelet.socket),
            ("allocate", "--dry-run", "--socket", beside_kubelet.socket),
        ):
            answer = run_json(*command, "-f", "-", "--pods", pods, stdin=json.dumps(pod_manifest()), status=1)
            assert answer["reason"] == "OutOfcpu"


def test_a_root_and_a_socket_together_are_refused(agent):
    line = refusal("explain", "-f", "-", "--root", agent.root, "--socket", agent.socket)
    assert "--root does not go with --socket" in line


def test_an_absent_agent_is_status_3(tmp_path):
    assert "no agent answers" in refusal("explain", "-f", "-", "--socket", tmp_path / "s", stdin=BURSTABLE, status=3)


@pytest.mark.parametrize("flag", ["--policy", "--kubelet-config"])
def test_pods_are_placed_where_nothing_tells_what_they_hold(tmp_path, flag):
    root = write_tree(tmp_path / "root", *machine_tree())
    pods = {"kind": "List", "items": [pod_manifest(name, cpu=5) for name in ("one", "two")]}
    write_tree(tmp_path, {"config.yaml": STATIC, "pods.json": json.dumps(pods)})
    files = flag, tmp_path / "config.yaml", "--pods", tmp_path / "pods.json", "--kubelet-version", "1.34"
    result = run_json("explain", "-f", "-", "--root", root, *files, stdin=rejected_pod(cpu=4), status=1)
    assert (result["reason"], result["outlook"]) == ("TopologyAffinityError", "not_now")
    assert [share["free"] for share in result["supplies"][0]["shares"]] == [2, 3]
    (gap,) = result["unchecked"]
    assert "placed in the order given" in gap


def test_a_policy_beside_a_kubelet_is_not_passed_over_in_silence(tmp_path):
    files, links = machine_tree()
    root = write_tree(tmp_path, files | {"var/lib/kubelet/config.yaml": STATIC, "policy.yaml": STATIC}, links)
    result = run_json("explain", "-f", "-", "--root", root, "--policy", root / "policy.yaml", stdin=BURSTABLE)
    assert "--policy was not used" in result["explanation"]
