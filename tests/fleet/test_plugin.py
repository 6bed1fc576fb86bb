"""`kubectl numaward`, as a process, against real agents."""

import contextlib
import signal
import sys

import pytest
from grpc import StatusCode

from numaward.client import AgentError, Client
from tests.support.agent import wait_until
from tests.support.commands import refusal, run_json
from tests.support.fleet import CALM, SICK, StandInCluster, forwardable_agent, query_port
from tests.support.needs import REPOSITORY

TWO_GPUS = REPOSITORY / "examples/two-gpu-pod.yaml"

pytestmark = pytest.mark.slow  # every question starts Python several times


@pytest.fixture(scope="module")
def agents():
    with forwardable_agent(SICK) as sick, forwardable_agent(CALM) as calm:
        yield sick, calm


@pytest.fixture
def cluster(agents, tmp_path):
    cluster = StandInCluster(tmp_path)
    cluster.node("sick", agents[0], labels={"pool": "gpu"})
    cluster.node("calm", agents[1])
    cluster.deployment("api", [("api-7d9f8", "sick"), ("api-4kx2m", "calm"), ("api-9zt7w", "calm")], cpu="2")
    return cluster


def nodes_of(answer, key="nodes"):
    return [each["node"] for each in answer[key]]


@pytest.mark.parametrize("words", [("-n", "shop", "diagnose", "deploy/api"), ("diagnose", "-l", "app=api")])
def test_a_workloads_replicas_are_one_answer(cluster, words):
    text = cluster.ask(*words)
    assert "limit-too-low  shop/api/server: 1 of 3 replicas" in text
    assert "api-7d9f8 on sick" in text
    assert "remote-memory" not in text


def test_a_node_is_a_target_and_kubectls_options_are_passed_on(cluster):
    answer = cluster.ask_json("diagnose", "node/sick", "--context=eu", "--kubeconfig", "my config")
    assert (nodes_of(answer), len(answer["merged"])) == (["sick"], 4)
    assert all(call[1:3] == ["--context=eu", "--kubeconfig=my config"] for call in cluster.calls())


def test_the_history_is_asked_of_every_node(cluster):
    # These agents serve snapshots that hold no history, so the answer is partial.
    assert nodes_of(cluster.ask_json("diagnose", "-A", "--since=1h", status=3)) == ["calm", "sick"]
    assert "shop/apo" in cluster.ask("diagnose", "deploy/apo", "--since=1h", status=2)


def test_a_workload_without_a_running_pod_is_not_called_healthy(cluster):
    rejected = {"phase": "Failed", "reason": "TopologyAffinityError", "message": "Pod was rejected: no affinity"}
    cluster.deployment("trainer", [("trainer-x2x4x", "sick")], rejected, cpu="26", memory="1Gi")
    assert "kubectl numaward explain -n shop pod/trainer-x2x4x" in cluster.ask("diagnose", "deploy/trainer", status=2)
    (told,) = cluster.ask_json("explain", "deploy/trainer", status=1)["nodes"]
    assert (told["node"], told["reason"]) == ("sick", "TopologyAffinityError")
    assert told["fixes"]
    assert "requests_unknown" not in told["unchecked_codes"]


def test_a_manifest_is_tried_on_every_node_that_the_scheduler_would_use(cluster, agents):
    cluster.node("tainted", agents[1], spec={"taints": [{"key": "repair", "effect": "NoSchedule"}]})
    told = {each["node"]: each["reason"] for each in cluster.ask_json("explain", "-f", TWO_GPUS)["nodes"]}
    assert told == {"calm": None, "sick": "TopologyAffinityError", "tainted": "FailedScheduling"}


def test_nodes_that_the_scheduler_shuns_for_different_reasons_stay_apart(cluster, agents):
    cluster.node("tainted", agents[1], spec={"taints": [{"key": "repair", "effect": "NoSchedule"}]})
    cluster.node("cordoned", agents[1], spec={"unschedulable": True})
    text = cluster.ask("explain", "-f", TWO_GPUS)
    assert "untolerated taint" in text
    assert "were unschedulable" in text


def test_a_workload_is_the_pods_that_it_owns(cluster):
    cluster.own("api-7d9f8", "ReplicaSet", "api-canary-5c7b9d")
    cluster.own("api-4kx2m", "ReplicaSet", "api-6d8f9b")
    assert nodes_of(cluster.ask_json("diagnose", "deploy/api")) == ["calm"]
    cluster.add("Service", "front", "shop", spec={"selector": {"app": "api"}})
    assert nodes_of(cluster.ask_json("diagnose", "svc/front")) == ["calm", "sick"]


@pytest.mark.parametrize(
    ("kind", "name", "owner"),
    [("CronJob", "api", ("Job", "api-29001234")), ("PyTorchJob", "trainer", ("PyTorchJob", "trainer"))],
)
def test_a_workload_without_a_selector_is_found_by_its_pods_owner(cluster, kind, name, owner):
    cluster.add(kind, name, "shop")
    cluster.own("api-7d9f8", *owner)
    for pod in ("api-4kx2m", "api-9zt7w"):
        cluster.own(pod, "ReplicaSet", "api-6d8f9b")
    assert nodes_of(cluster.ask_json("diagnose", f"{kind.lower()}/{name}")) == ["sick"]


def test_the_history_does_not_ignore_a_targets_type(cluster):
    cluster.add("Service", "front", "shop", spec={"selector": {"app": "api"}})
    assert nodes_of(cluster.ask_json("diagnose", "svc/front", "--since=1h", status=3)) == ["calm", "sick"]
    assert "staging" in cluster.ask("diagnose", "staging/api", "--since=1h", status=2)


def test_a_running_replica_that_no_agent_saw_makes_the_answer_partial(cluster):
    cluster.deployment("api", [("api-b2b2b", "calm")])
    assert "api-b2b2b on calm: it runs, but its agent has not seen it" in cluster.ask("diagnose", "api", status=3)


def test_replicas_that_do_not_run_are_named_in_the_answer(cluster):
    pulling = {"phase": "Pending", "containerStatuses": [{"state": {"waiting": {"reason": "ErrImagePull"}}}]}
    cluster.deployment("api", [("api-b2b2b", "calm")], pulling)
    cluster.deployment("api", [("api-c2c2c", None)], {"phase": "Pending"})
    cluster.deployment("api", [("api-d2d2d", "calm")])
    cluster.metadata("api-d2d2d")["deletionTimestamp"] = "2026-01-01T00:00:00Z"
    left_out = cluster.ask_json("diagnose", "deploy/api")["left_out"]
    assert {each["pod"]: each["reason"].partition(";")[0] for each in left_out} == {
        "api-b2b2b": "is not running (ErrImagePull)",
        "api-c2c2c": "waits for a node",
        "api-d2d2d": "is terminating",
    }


def test_a_pod_in_its_init_containers_is_diagnosed(cluster):
    pod = next(each for each in cluster.objects if each["metadata"]["name"] == "api-7d9f8")
    pod["status"] = {"phase": "Pending", "initContainerStatuses": [{"state": {"running": {}}}]}
    assert "limit-too-low" in cluster.ask("diagnose", "pod/api-7d9f8")


def test_a_terminating_pod_does_not_speak_for_its_workload(cluster):
    cluster.metadata("api-7d9f8")["deletionTimestamp"] = "2026-01-01T00:00:00Z"
    assert nodes_of(cluster.ask_json("explain", "deploy/api")) == ["calm"]


def test_a_nodes_deadline_holds_and_is_named_whatever_hangs(cluster):
    cluster.silent += ["agent-sick", "calm"]
    answer = cluster.ask_json("explain", "-f", TWO_GPUS, "--timeout=4s", status=3)
    problems = [each["problem"] for each in answer["unanswered"]]
    assert problems == ["kubectl get gave no answer in 4 s", "it gave no answer in 4 s"]


def test_one_missing_right_is_one_cause(cluster):
    cluster.forbidden.append("portforward")
    assert "calm, sick: " in cluster.ask("nodes", status=3)


@pytest.mark.parametrize(
    ("script", "told"),
    [
        ("echo '[]'", "not JSON of Kubernetes objects"),
        ("""echo '{"items": [{}]}'""", "not JSON of Kubernetes objects"),
        ("exit 7", "ended with status 7"),
        ("echo 'error: log in first\nWarning: old' >&2; exit 1", "log in first"),
    ],
)
def test_odd_output_of_kubectl_is_told_as_it_is(cluster, script, told):
    (cluster.folder / "kubectl").write_text(f"#!/bin/sh\n{script}\n")
    assert told in cluster.ask("nodes", status=2)


def test_preflight_judges_a_workload_where_it_could_land(cluster, tmp_path):
    cluster.deployment("wide", [("wide-x2x4x", "calm")], cpu="40", memory="1Gi")
    (tmp_path / "new.yaml").write_text(
        'cpuManagerPolicy: static\nreservedSystemCPUs: "0,32"\ntopologyManagerPolicy: single-numa-node\n'
    )
    answer = cluster.ask_json("preflight", "--kubelet-config", tmp_path / "new.yaml", status=1)
    assert {each["node"] for each in answer["nodes"] if "wide" in str(each["blockers"])} == {"calm", "sick"}


def test_nodes_shows_each_nodes_policies_and_findings(cluster):
    row = next(line for line in cluster.ask("nodes", "-l", "pool=gpu").splitlines() if line.startswith("sick"))
    assert row.split()[:8] == ["sick", "v1.34.3", "static", "None", "single-numa-node", "64", "30", "20"]
    assert "2 severe" in row


def test_top_and_snapshots_tell_what_the_node_itself_does(cluster, tmp_path):
    assert "limit-too-low" in cluster.ask("top", "sick")
    cluster.ask("snapshot", tmp_path / "saved")
    saved = run_json("diagnose", "--root", tmp_path / "saved/sick.tar.xz")
    assert saved["findings"] == run_json("diagnose", "--root", SICK)["findings"]


@pytest.mark.parametrize(
    ("resource", "status", "role"),
    [("nodes", 2, "ClusterRole numaward:numaward:nodes"), ("portforward", 3, "Role numaward-on-call")],
)
def test_a_missing_right_is_named_with_its_cure(cluster, resource, status, role):
    cluster.forbidden.append(resource)
    assert f"bind you to the {role}" in " ".join(cluster.ask("nodes", status=status).split())


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_no_child_outlives_an_interrupt(cluster, number):
    cluster.silent += ["agent-sick", "agent-calm"]
    with cluster.start("nodes", "--timeout=5m") as process:
        wait_until(lambda: sum("port-forward" in call for call in cluster.calls()) == 2)
        process.send_signal(number)
        _, errors = process.communicate(timeout=60)
    assert (process.returncode, "Traceback" in errors, cluster.children()) == (130, False, [])


def test_completion(cluster):
    def offered(*words):
        program = [sys.executable, "-c", "from numaward.cli.plugin.main import complete; complete()"]
        return cluster.ask(*words, command=program).split()[:-1]

    assert offered("di") == ["diagnose"]
    assert offered("diagnose", "--si") == ["--since"]
    assert offered("top", "s") == ["sick"]
    assert offered("diagnose", "-n", "shop", "dep") == ["deployment/api"]
    assert offered("nodes", "-o", "j") == ["json"]


def test_it_works_without_what_only_linux_has(cluster):
    as_on_macos = """
import os, select, signal, socket, subprocess, time
import psutil  # it has a part for each system
for module, names in {
    os: "sched_getaffinity sched_setaffinity O_PATH O_TMPFILE O_NOATIME eventfd memfd_create pipe2 fdatasync",
    select: "epoll",
    signal: "SIGRTMIN sigtimedwait",
    socket: "SO_PEERCRED AF_NETLINK",
    time: "CLOCK_BOOTTIME",
}.items():
    for name in names.split():
        delattr(module, name)
from numaward.cli.plugin.main import main
main()
"""
    for question in (("diagnose", "-A"), ("explain", "-f", TWO_GPUS), ("top", "sick")):
        assert "sick" in cluster.ask(*question, command=[sys.executable, "-c", as_on_macos])


def test_the_port_is_read_only(agents):
    with Client(address=f"127.0.0.1:{query_port(agents[0])}") as client, pytest.raises(AgentError) as refused:
        client.allocate(cpus=1)
    assert refused.value.code is StatusCode.PERMISSION_DENIED


@pytest.mark.parametrize("address", ["0.0.0.0:0", ":0", "[::]:0"])
def test_the_port_is_on_loopback_or_nowhere(address, tmp_path):
    places = ("--socket", tmp_path / "s", "--state-dir", tmp_path, "--metrics-address", "127.0.0.1:0")
    assert "not on loopback" in refusal("serve", "--root", CALM, *places, "--query-address", address)


def test_twenty_agents_of_which_some_hang(tmp_path):
    cluster = StandInCluster(tmp_path)
    with contextlib.ExitStack() as undo:
        agents = [undo.enter_context(forwardable_agent(CALM)) for _ in range(20)]
        for number, agent in enumerate(agents):
            cluster.node(f"n{number:02}", agent, with_port=number != 4)
        cluster.node("n20")
        for agent in agents[:3]:
            agent.process.send_signal(signal.SIGSTOP)
            undo.callback(agent.process.send_signal, signal.SIGCONT)
        cluster.silent.append("agent-n03")
        question = ("diagnose", "-A", "--parallel=6", "--timeout=10s")
        answer, text = cluster.ask_json(*question, status=3), cluster.ask(*question, status=3)
    assert nodes_of(answer) == [f"n{number:02}" for number in range(5, 20)]
    problems = {each["node"]: each["problem"] for each in answer["unanswered"]}
    assert {problems.pop(f"n0{number}") for number in range(4)} == {"it gave no answer in 10 s"}
    assert problems.keys() == {"n04", "n20"}
    assert "older release" in problems["n04"]
    assert "no agent" in problems["n20"]
    assert "This is not the whole picture: 6 of 21 nodes did not answer." in text
