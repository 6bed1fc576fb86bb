"""Other projects' workloads, pods that are being resized, and what `explain` says of a manifest's other fields."""

import json

import pytest

from tests.support.agent import running_agent
from tests.support.commands import refusal, run_json
from tests.support.nodes import Node

NODE = {"kind": "Node", "metadata": {"name": "n"}, "status": {"allocatable": {"cpu": "8", "memory": "64Gi"}}}


def template(cpus=1, **fields):
    return {
        "spec": {"containers": [{"name": "app", "resources": {"limits": {"cpu": cpus, "memory": "64Mi"}}}], **fields}
    }


def of_kind(kind, name="w", **fields):
    return {"kind": kind, "metadata": {"name": name}, **fields}


def stream(*documents):
    return "\n".join(map(json.dumps, documents))


ONE = {"template": template()}
RAY = {
    "headGroupSpec": ONE,
    "workerGroupSpecs": [{"groupName": "gpu", "minReplicas": 2, "numOfHosts": 2, "template": template(9)}],
}
JOB = {"name": "a", "replicas": 2, "template": {"spec": {"parallelism": 3, **ONE}}}
GROUP = {"size": 3, "workerTemplate": template()}


@pytest.fixture
def explain(tmp_path):
    Node().root(tmp_path)
    return lambda *documents, options=(), status=0: run_json(
        "explain", "-f", "-", "--root", tmp_path, *options, stdin=stream(*documents), status=status
    )


@pytest.mark.parametrize(
    ("kind", "spec", "pods"),
    [
        ("Rollout", {"replicas": 3, **ONE}, {"w": 3}),
        ("LeaderWorkerSet", {"replicas": 2, "leaderWorkerTemplate": GROUP}, {"w-worker": 6}),
        (
            "LeaderWorkerSet",
            {"replicas": 2, "leaderWorkerTemplate": GROUP | {"leaderTemplate": template()}},
            {"w-leader": 2, "w-worker": 4},
        ),
        ("JobSet", {"replicatedJobs": [JOB]}, {"w-a": 6}),
        (
            "PyTorchJob",
            {"pytorchReplicaSpecs": {"Master": ONE, "Worker": {"replicas": 2, **ONE}}},
            {"w-master": 1, "w-worker": 2},
        ),
        ("RayCluster", RAY, {"w-head": 1, "w-gpu": 4}),
        ("RayJob", {"rayClusterSpec": RAY}, {"w-head": 1, "w-gpu": 4}),
    ],
)
def test_each_template_is_planned_with_its_replicas(kind, spec, pods):
    large = NODE | {"status": {"allocatable": {"cpu": "64", "memory": "64Gi"}}}
    plan = run_json("plan", "-f", "-", stdin=stream(large, of_kind(kind, spec=spec)))
    assert ({each["name"]: len(each["placements"]) for each in plan["workloads"]}, plan["passed_over"]) == (pods, {})


def test_a_rollout_takes_the_template_that_it_refers_to(explain):
    rollout = of_kind("Rollout", "r", spec={"replicas": 2, "workloadRef": {"kind": "Deployment", "name": "w"}})
    both = NODE, rollout, of_kind("Deployment", spec={"replicas": 0, **ONE})
    plan = run_json("plan", "-f", "-", stdin=stream(*both))
    assert ([len(each["placements"]) for each in plan["workloads"]], plan["not_modelled"]) == ([2, 0], [])
    assert explain(*both)["admitted"]


def test_an_unknown_kind_with_containers_is_named():
    found = of_kind("Notebook", spec={"servers": [ONE]}), of_kind("Pod", **template())
    assert run_json("plan", "-f", "-", stdin=stream(*found))["not_modelled"] == ["the pods of Notebook w"]


def test_explain_answers_for_the_template_that_fails_or_the_one_chosen(explain, tmp_path):
    cluster = of_kind("RayCluster", spec=RAY)
    answer = explain(cluster, status=1)
    assert (answer["reason"], "head: admitted" in answer["explanation"]) == ("TopologyAffinityError", True)
    assert explain(cluster, options=("--template", "head"))["admitted"]
    wrong = refusal("explain", "-f", "-", "--root", tmp_path, "--template", "x", stdin=stream(cluster))
    assert wrong.endswith("give one of head, gpu")


def resizing(wants, has, reason):
    held = {"cpu": has, "memory": "64Mi"}
    status = {
        "phase": "Running",
        "conditions": [{"type": "PodResizePending", "reason": reason}],
        "containerStatuses": [{"name": "app", "allocatedResources": held, "resources": {"requests": held}}],
    }
    return of_kind("Pod", "old", **template(wants, nodeName="n"), status=status)


@pytest.mark.parametrize(
    ("old", "status"), [(resizing(9, 1, "Infeasible"), 0), (resizing(7, 1, "Deferred"), 1), (resizing(1, 7, ""), 1)]
)
def test_the_scheduler_charges_a_resize_by_spec_and_status(old, status):
    plan = run_json("plan", "-f", "-", stdin=stream(NODE, old, of_kind("Pod", **template(3))), status=status)
    assert plan["workloads"][0]["qos"] == "Guaranteed"


def test_the_kubelet_charges_what_it_has_admitted(explain, tmp_path):
    (tmp_path / "pods.json").write_text(stream(resizing("14500m", "500m", "Deferred")))
    assert explain(of_kind("Pod", **template(4)), options=("--pods", tmp_path / "pods.json"))["admitted"]


def test_explain_applies_a_limit_range_and_a_runtime_class(explain):
    bare = of_kind("Pod", spec={"containers": [{"name": "app"}], "runtimeClassName": "vm"})
    limits = of_kind("LimitRange", spec={"limits": [{"type": "Container", "max": {"cpu": "2", "memory": "1Gi"}}]})
    assert explain(bare, limits)["containers"]["app"]["cpus"]
    assert explain(of_kind("Pod", **template(3)), limits, status=1)["reason"] == "limit_range"
    heavy = of_kind("RuntimeClass", "vm", overhead={"podFixed": {"cpu": "99"}})
    assert explain(bare, heavy, status=1)["reason"] == "OutOfcpu"


def test_fields_that_are_not_modelled_are_named_by_a_root_and_an_agent(explain):
    pod = of_kind("Pod", **template(runtimeClassName="vm", nodeSelector={"a": "b"}, schedulingGates=[{"name": "g"}]))
    pod["spec"]["containers"][0]["ports"] = [{"containerPort": 80, "hostPort": 80}]
    codes = {"runtime_class_unknown", "node_selection_unchecked", "scheduling_unchecked", "host_ports_unchecked"}
    assert set(explain(pod)["unchecked_codes"]) - set(explain(of_kind("Pod", **template()))["unchecked_codes"]) == codes
    with running_agent() as agent:
        assert codes <= set(
            run_json("explain", "-f", "-", "--socket", agent.socket, stdin=stream(pod))["unchecked_codes"]
        )


def test_a_critical_pod_on_a_full_node_is_undecided(explain, tmp_path):
    (tmp_path / "pods.json").write_text(stream(of_kind("Pod", "old", **template("14500m"))))
    for fields, reason in (({}, "OutOfcpu"), ({"priorityClassName": "system-node-critical"}, "undecided")):
        pod = of_kind("Pod", **template("1500m", **fields))
        assert explain(pod, options=("--pods", tmp_path / "pods.json"), status=1)["reason"] == reason


@pytest.mark.parametrize("fields", [{"os": {"name": "windows"}}, {"securityContext": {"sysctls": [{"name": "a.b"}]}}])
def test_the_kubelets_other_checks_of_a_spec_are_named(explain, fields):
    assert "admission_unchecked" in explain(of_kind("Pod", **template(**fields)))["unchecked_codes"]
    planned = str(run_json("plan", "-f", "-", stdin=stream(of_kind("Pod", **template(**fields)))))
    assert "spec.os" in planned or "sysctls" in planned
