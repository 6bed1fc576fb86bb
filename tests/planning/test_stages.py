"""Input, admission, Autopilot and quota, on manifests of our own."""

import pytest

from numaward.model.errors import InputError
from numaward.planning.eviction import oom_scores
from tests.support.commands import refusal, run
from tests.support.needs import REPOSITORY
from tests.support.placing import container, pod
from tests.support.planning import planned, workload

EXAMPLES = REPOSITORY / "examples/plan"
QUOTA = (EXAMPLES / "quota.yaml").read_text()
GKE = "cloud.google.com/"


def only(*documents, **options):
    (result,) = planned(*documents, **options)["workloads"]
    return result


def limit_range(name="limits", **item):
    return {"kind": "LimitRange", "metadata": {"name": name}, "spec": {"limits": [{"type": "Container", **item}]}}


def test_each_change_names_its_rule_and_the_traps_follow():
    result = only((EXAMPLES / "admission.yaml").read_text())
    assert result["changes"][0] == {
        "stage": "limit_range",
        "container": "proxy",
        "field": "limits.cpu",
        "from": None,
        "to": "200m",
        "rule": "default of LimitRange team-defaults",
    }
    injected, nearly = result["warnings"]
    assert (injected["code"], nearly["code"]) == ("injected_limit", "nearly_pinned")
    assert "spec.containers[0].resources.requests.memory" in nearly["message"]


def test_a_limit_range_covers_only_its_namespace():
    elsewhere = limit_range(default={"cpu": 1})
    elsewhere["metadata"]["namespace"] = "other"
    assert only(elsewhere, workload())["qos"] == "BestEffort"


def test_rival_defaults_are_taken_by_name_and_flagged():
    result = only(limit_range("b", default={"cpu": 2}), limit_range("a", default={"cpu": 1}), workload())
    assert result["containers"]["main"]["limits"] == {"cpu": "1"}
    assert "several LimitRanges" in result["assumptions"][0]


def test_a_bound_refuses_with_its_figures():
    result = only(limit_range(max={"cpu": 1}), workload(containers={"main": {"limits": {"cpu": 2}}}))
    assert (result["reason"], result["containers"]) == ("limit_range", None)
    assert result["message"] == "container main asks for 2 of cpu, above the maximum of 1 in LimitRange limits"


def test_what_a_workload_of_the_input_makes_is_not_counted_again():
    made = workload("ReplicaSet", "web-1", count=2)
    made["metadata"]["ownerReferences"] = [{"kind": "Deployment", "name": "web"}]
    done = workload(name="done") | {"status": {"phase": "Succeeded"}}
    items = [workload("Deployment", "web", count=2), made, done, {"kind": "Service"}]
    result = planned({"kind": "List", "items": items})
    assert [(each["name"], each["replicas"]) for each in result["workloads"]] == [("web", 2)]
    assert result["passed_over"] == {"ReplicaSet": 1, "Pod": 1, "Service": 1}


def test_what_is_not_modelled_is_named():
    volumes = [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]
    result = planned(workload(volumes=volumes), {"kind": "MutatingWebhookConfiguration"})
    assert (result["not_modelled"], result["workloads"][0]["not_modelled"]) == (["admission webhooks"], ["volumes"])


def test_a_low_priority_burstable_pod_is_evicted_before_a_high_priority_best_effort_one():
    important = {"kind": "PriorityClass", "metadata": {"name": "important"}, "value": 100}
    result = planned(
        important,
        workload(name="guaranteed", containers={"main": {"limits": {"cpu": 1, "memory": "1Gi"}}}),
        workload(name="best-effort", priorityClassName="important"),
        workload(name="burstable", containers={"main": {"requests": {"memory": "1Gi"}}}),
        workload(name="critical", priorityClassName="system-node-critical"),
    )
    assert [each["eviction_rank"] for each in result["workloads"]] == [3, 2, 1, None]
    assert [each["oom_score_adj"]["main"] for each in result["workloads"]] == [-997, 1000, None, -997]


def test_a_burstable_score_follows_the_request_and_a_sidecar_outlives_its_app():
    burstable = pod("p", container(None, "1Mi", "proxy", "sidecar"), container(None, "1Gi"))
    assert oom_scores(burstable, "", 16 << 30) == {"proxy": 938, "app": 938}


@pytest.mark.parametrize(("bursting", "cpu", "limit"), [(True, "1231m", None), (False, "1250m", "1250m")])
def test_autopilot_keeps_its_ratio(bursting, cpu, limit):
    resources = only((EXAMPLES / "autopilot.yaml").read_text(), bursting=bursting)["containers"]["cache"]
    assert (resources["requests"]["cpu"], resources["limits"].get("cpu")) == (cpu, limit)


def test_autopilots_maximum_goes_by_the_count_of_gpus():
    def asking(gpus):
        resources = {"limits": {"cpu": 30, "nvidia.com/gpu": gpus}}
        return workload(containers={"main": resources}, nodeSelector={f"{GKE}gke-accelerator": "nvidia-l4"})

    assert [only(asking(gpus), bursting=True)["reason"] for gpus in (1, 2)] == [None, "above_maximum"]
    assert "unknown" in only(asking(3), bursting=True)["assumptions"][0]


def test_a_job_borrows_and_the_next_waits():
    train, evaluate = (each["quota"] for each in planned(QUOTA)["workloads"])
    assert (train["admitted"], train["borrowed"], train["charged"]) == (True, True, {"cpu": "12"})
    assert evaluate["message"] == "it needs 6 of cpu, and in standard the queue has 4 available now"


def test_v1beta1_gives_the_same_plan():
    assert planned(QUOTA.replace("v1beta2", "v1beta1").replace("cohortName", "cohort")) == planned(QUOTA)


@pytest.mark.parametrize(
    ("written", "edited", "why"),
    [
        ("{cpu: 4}", "{cpu: 40}", "can never have more than 16"),
        ("{cpu: 4}", "{cpu: 4, memory: 1Gi}", "has no quota for memory"),
        ("namespaceSelector: {}", "", "has no namespaceSelector"),
        ("metadata: {name: standard}", "metadata: {name: other}", "ResourceFlavor standard is not in the input"),
        ("clusterQueue: research", "clusterQueue: research, stopPolicy: Hold", "is on hold"),
    ],
)
def test_a_waiting_job_is_told_why(written, edited, why):
    assert why in planned(QUOTA.replace(written, edited))["workloads"][0]["quota"]["message"]


@pytest.mark.parametrize(
    ("written", "edited", "message"),
    [
        ("lendingLimit: 8", "lendingLimit: 33", r"document 2, .*lendingLimit: is above nominalQuota"),
        ("lendingLimit: 8", "lendinglimit: 8", "write lendingLimit"),
        ("nominalQuota: 8", "nominalQuota: -8", "is negative"),
        ("cohortName: company", "", "need a cohort above"),
        ("coveredResources: [cpu]", "coveredResources: [memory]", "must match coveredResources"),
        ("parallelism: 3", "parallelism: 1000000000", "from 0 to 100000"),
    ],
)
def test_an_invalid_object_is_named_by_document_and_field(written, edited, message):
    with pytest.raises(InputError, match=message):
        planned(QUOTA.replace(written, edited))


def test_the_report_draws_the_tree_and_a_waiting_job_is_a_no():
    done = run("plan", "-f", EXAMPLES / "quota.yaml", env={"COLUMNS": "80"})
    assert done.returncode == 1
    assert "└ research" in done.stdout
    assert "1 of 2 workloads would not run: default/evaluate." in done.stdout


def test_bursting_needs_autopilot():
    assert "add --autopilot" in refusal("plan", "-f", EXAMPLES / "autopilot.yaml", "--no-bursting")


def test_kueue_charges_what_autopilot_adds():
    covered = ["cpu", "memory", "ephemeral-storage"]
    flavor = {"name": "standard", "resources": [{"name": name, "nominalQuota": "9Gi"} for name in covered]}
    spec = {"namespaceSelector": {}, "resourceGroups": [{"coveredResources": covered, "flavors": [flavor]}]}
    result = only(
        {"kind": "ResourceFlavor", "metadata": {"name": "standard"}},
        {"kind": "ClusterQueue", "metadata": {"name": "all"}, "spec": spec},
        {"kind": "LocalQueue", "metadata": {"name": "default"}, "spec": {"clusterQueue": "all"}},
        workload("Job", count=2),
        bursting=True,
    )
    assert result["quota"]["charged"] == {"cpu": "1", "memory": "4Gi", "ephemeral-storage": "2Gi"}


@pytest.mark.parametrize(("holds", "passed_over"), [("True", {"Job": 1}), ("False", {})])
def test_a_failed_job_has_finished(holds, passed_over):
    status = {"startTime": "2026-01-01T00:00:00Z", "conditions": [{"type": "Failed", "status": holds}]}
    assert planned(workload("Job") | {"status": status})["passed_over"] == passed_over


def test_a_running_job_does_not_wait_for_a_held_queue():
    held = QUOTA.replace("clusterQueue: research", "clusterQueue: research, stopPolicy: Hold")
    train, evaluate = planned(f"{held}status: {{startTime: '2026-01-01T00:00:00Z'}}")["workloads"]
    assert (train["quota"]["admitted"], evaluate["quota"]) == (False, None)


@pytest.mark.parametrize(
    ("kind", "compute_class", "requests", "limits", "assumed"),
    [
        ("Pod", "autopilot", {"cpu": 1, "memory": "1Mi"}, {"memory": "2Mi"}, "raise a limit"),
        ("Pod", "autopilot", {"ephemeral-storage": "1Gi"}, {"ephemeral-storage": "2Gi"}, "lower a storage limit"),
        ("Pod", "Performance", {"cpu": "100m"}, {}, "round the CPU of Performance pods"),
        ("Pod", "Scale-Out", {"cpu": 50}, {}, "taken as amd64"),
        ("DaemonSet", "autopilot", {"cpu": 1}, {}, "the default was taken"),
    ],
)
def test_autopilots_open_points_are_named(kind, compute_class, requests, limits, assumed):
    containers = {"main": {"requests": requests, "limits": limits}}
    asking = workload(kind, containers=containers, nodeSelector={f"{GKE}compute-class": compute_class})
    assert assumed in only(asking, bursting=False)["assumptions"][0]


def test_a_primary_container_that_names_nothing_is_flagged():
    slipped = workload()
    assert only(slipped, bursting=True)["assumptions"] == []
    slipped["metadata"]["annotations"] = {"autopilot.gke.io/primary-container": "mian"}
    assert "mian is no app container" in only(slipped, bursting=True)["assumptions"][0]


def test_a_static_pod_is_never_evicted():
    static = workload(name="static")
    static["metadata"]["annotations"] = {"kubernetes.io/config.mirror": "0a1b"}
    assert [each["eviction_rank"] for each in planned(static, workload())["workloads"]] == [None, 1]


def test_a_limit_range_is_refused_for_its_claims_too():
    def bounded(most):
        return limit_range(type="PersistentVolumeClaim", min={"storage": "2Gi"}, max={"storage": most})

    assert only(bounded("3Gi"), workload())["admitted"]
    with pytest.raises(InputError, match="min storage of 2Gi is above max of 1Gi"):
        planned(bounded("1Gi"), workload())


def test_of_two_borrowers_of_weight_zero_the_one_that_borrows_less_goes_first():
    def quota(cpus):
        flavor = {"name": "standard", "resources": [{"name": "cpu", "nominalQuota": cpus}]}
        return {"resourceGroups": [{"coveredResources": ["cpu"], "flavors": [flavor]}]}

    def team(name, cpus):
        spec = {"cohortName": "pool", "namespaceSelector": {}, "fairSharing": {"weight": 0}, **quota(0)}
        yield {"kind": "ClusterQueue", "metadata": {"name": name}, "spec": spec}
        yield {"kind": "LocalQueue", "metadata": {"name": name}, "spec": {"clusterQueue": name}}
        labels = {"kueue.x-k8s.io/queue-name": name}
        yield workload("Job", name, labels, containers={"main": {"requests": {"cpu": cpus}}})

    pool = {"kind": "Cohort", "metadata": {"name": "pool"}, "spec": quota(4)}
    flavor = {"kind": "ResourceFlavor", "metadata": {"name": "standard"}}
    result = planned(pool, flavor, *team("older", 3), *team("smaller", 2), fair_sharing=True)
    assert [each["quota"]["admitted"] for each in result["workloads"]] == [False, True]


def test_partial_admission_is_named():
    elastic = workload("Job", count=4)
    elastic["metadata"]["annotations"] = {"kueue.x-k8s.io/job-min-parallelism": "2"}
    assert only(elastic)["not_modelled"] == ["Kueue's partial admission"]


def test_another_projects_kind_of_a_known_name_is_passed_over():
    others = {"Job": "batch.volcano.sh", "Node": "longhorn.io", "Configuration": "serving.knative.dev"}
    documents = [{"apiVersion": f"{group}/v1", "kind": k, "metadata": {"name": "x"}} for k, group in others.items()]
    ours = {"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass", "metadata": {"name": "x"}, "value": 1}
    assert planned(*documents, ours)["passed_over"] == {f"{kind}.{group}": 1 for kind, group in others.items()}


def test_of_two_workloads_with_one_name_the_last_counts():
    result = planned(workload("Deployment", count=2), workload("Deployment", count=3))
    assert [each["replicas"] for each in result["workloads"]] == [3]
    assert result["passed_over"] == {"Deployment": 1}
    generated = workload("Job") | {"metadata": {"generateName": "train-"}}
    assert len(planned(generated, generated)["workloads"]) == 2


@pytest.mark.parametrize(("labels", "named"), [(None, True), ({"kueue.x-k8s.io/queue-name": "team"}, False)])
def test_a_suspended_job_is_named_unless_kueue_resumes_it(labels, named):
    job = workload("Job", labels=labels)
    job["spec"]["suspend"] = True
    assert ("suspension without Kueue" in only(job)["not_modelled"]) == named


@pytest.mark.parametrize(("cpus", "named"), [(2, False), (3, True)])
def test_a_daemonset_too_large_for_autopilots_gpu_nodes_is_flagged(cpus, named):
    large = workload("DaemonSet", containers={"main": {"requests": {"cpu": cpus, "memory": "1Gi"}}})
    assert any("get 2 CPUs and 14Gi" in each for each in only(large, bursting=True)["assumptions"]) == named


@pytest.mark.parametrize(
    ("defined", "admitted", "assumptions"),
    [
        ("urgent", [False, True], []),
        (
            "other",
            [True, False],
            ["WorkloadPriorityClass urgent is not in the input; its pods' priority, 0, was taken"],
        ),
    ],
)
def test_an_unknown_workload_priority_class_is_flagged(defined, admitted, assumptions):
    labels = "name: evaluate\n  labels: {"
    jobs = QUOTA.replace(labels, f"{labels}kueue.x-k8s.io/priority-class: urgent, ")
    priority_class = {"kind": "WorkloadPriorityClass", "metadata": {"name": defined}, "value": 100}
    workloads = planned(jobs, priority_class)["workloads"]
    assert [each["quota"]["admitted"] for each in workloads] == admitted
    assert [each["assumptions"] for each in workloads] == [[], assumptions]
