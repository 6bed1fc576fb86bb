"""What `explain` and `plan` answer where the node hides something, or where its sources disagree."""

import json

import pytest

from tests.support.agent import running_agent
from tests.support.commands import refusal, run, run_json
from tests.support.nodes import Node, container_id

# The machine has CPUs 0-3,8-11 on NUMA node 0 and 4-7,12-15 on node 1.
STATIC = {"cpuManagerPolicy": "static", "reservedSystemCPUs": "0,8", "topologyManagerPolicy": "single-numa-node"}
UIDS = {name: f"0a1b2c3d-1111-2222-3333-44445555666{n}" for n, name in enumerate(("web", "db", "cache"))}
REJECTED = {"phase": "Failed", "reason": "TopologyAffinityError", "startTime": "2026-01-01T00:00:00Z"}
RUNNING = {"phase": "Running", "startTime": "2026-01-01T00:00:00Z"}


def pod(cpus, name="new", status=None, owner=None):
    limits = {"cpu": str(cpus), "memory": "64Mi"}
    manifest = {
        "kind": "Pod",
        "metadata": {"namespace": "shop", "name": name, "uid": UIDS.get(name)},
        "spec": {"containers": [{"name": "app", "resources": {"limits": limits}}]},
    }
    if status:
        manifest["status"], manifest["spec"]["nodeName"] = status, "worker"
    if owner:
        manifest["metadata"]["ownerReferences"] = [{"kind": "ReplicaSet", "name": owner, "controller": True}]
    return manifest


class Kubelet(Node):
    def __init__(self, settings=None):
        super().__init__()
        self.files["var/lib/kubelet/device-plugins/empty"] = ""
        if settings is not None:
            self.files["var/lib/kubelet/config.yaml"] = json.dumps({"kind": "KubeletConfiguration", **settings})

    def runs(self, name, cpus, qos=""):
        self.cgroup(parent := f"/kubepods{qos}/pod{UIDS[name]}")
        self.write(self.cgroup(f"{parent}/{container_id(name)}"), "cpuset.cpus.effective", cpus)
        self.link(container_id(name), pod=name, uid=UIDS[name])
        return self

    def checkpoint(self, shared, policy="static", **pins):
        entries = {UIDS[name]: {"app": cpus} for name, cpus in pins.items()}
        state = {"policyName": policy, "defaultCpuSet": shared, "entries": entries, "checksum": 0}
        self.files["var/lib/kubelet/cpu_manager_state"] = json.dumps(state)
        return self

    def without_cgroups(self):
        self.files = {path: text for path, text in self.files.items() if not path.startswith("sys/fs/cgroup")}
        return self


@pytest.fixture
def explain(tmp_path):
    def ask(node, manifest, *options, pods=None):
        folder = tmp_path / str(len(list(tmp_path.iterdir())))
        node.root(folder)
        if pods is not None:
            (folder / "pods.json").write_text(json.dumps({"kind": "List", "items": pods}))
            options += ("--pods", folder / "pods.json")
        done = run("explain", "-f-", "--root", folder, *options, "-o", "json", stdin=json.dumps(manifest))
        answer = json.loads(done.stdout)
        assert done.returncode == (0 if answer["admitted"] else 1)
        return answer

    return ask


def fragmented(settings=None):
    """Four CPUs are free on each NUMA node."""
    node = Kubelet(settings).runs("db", "1,9").runs("cache", "4-5,12-13")
    return node.checkpoint("0,2-3,6-8,10-11,14-15", db="1,9", cache="4-5,12-13")


@pytest.mark.parametrize(
    ("cpus", "reason", "doubt"),
    [(2, None, ""), (6, "undecided", "single-numa-node"), (1, "undecided", "full-pcpus-only"), (40, "Unexpected", "")],
)
def test_unknown_settings_matter_only_where_they_would_change_the_verdict(explain, cpus, reason, doubt):
    answer = explain(fragmented(), pod(cpus))
    assert (answer["admitted"], "settings_unknown" in answer["unchecked_codes"]) == (reason is None, True)
    assert (answer["reason"] or "").startswith(reason or "")
    if doubt:
        assert doubt in answer["message"]
        assert "--kubelet-config" in answer["message"]
        assert (answer["containers"], answer["fixes"]) == ({}, [])


def test_running_pods_rule_out_the_settings_that_would_have_refused_them(explain):
    node = Kubelet().runs("db", "1").checkpoint("0,2-15", db="1")
    assert explain(node, pod(1))["admitted"]


def test_a_pod_in_the_shared_pool_needs_no_settings(explain):
    assert explain(Kubelet().without_cgroups(), pod("500m"))["admitted"]


def test_unknown_holdings_leave_a_pinned_pod_undecided_until_the_pods_are_given(explain):
    node = Kubelet(STATIC).without_cgroups()
    answer = explain(node, pod(2))
    assert (answer["reason"], "kubelet.rootDir" in answer["message"]) == ("undecided", True)
    assert explain(node, pod(10))["reason"] == "TopologyAffinityError"
    assert explain(node, pod(2), pods=[])["admitted"]
    assert explain(node, pod(2), pods=[pod(6, "db")])["admitted"]
    assert explain(node, pod(8), pods=[pod(6, "db")])["reason"] == "undecided"


def test_a_cgroup_tree_without_pods_is_an_empty_node_unless_it_is_a_containers_own(explain):
    node = Kubelet(STATIC)
    assert explain(node, pod(8))["unchecked"] == []
    node.write("", "cgroup.type", "domain\n")
    assert explain(node, pod(8))["reason"] == "undecided"


def test_a_bare_machine_under_named_settings_is_empty(explain, tmp_path):
    node = Kubelet().without_cgroups()
    del node.files["var/lib/kubelet/device-plugins/empty"]
    (tmp_path / "new.json").write_text(json.dumps(STATIC))
    answer = explain(node, pod(8), "--kubelet-config", tmp_path / "new.json")
    assert (answer["admitted"], "taken_as_empty" in answer["unchecked_codes"]) == (True, True)


@pytest.mark.parametrize(("stale", "code"), [(False, "holdings_from_cgroups"), (True, "checkpoint_stale")])
def test_pins_that_only_the_cgroups_show_are_held(explain, stale, code):
    node = Kubelet(STATIC).runs("db", "4-7,12-15").runs("web", "0-3,8-11", "/burstable")
    answer = explain(node.checkpoint("0-15") if stale else node, pod(8))
    assert (answer["reason"], code in answer["unchecked_codes"]) == ("TopologyAffinityError", True)
    assert answer["fixes"][1]["move"] == ["shop/db"]


def test_a_guaranteed_container_in_the_shared_pool_holds_nothing(explain):
    node = Kubelet(STATIC).runs("db", "1,9").runs("cache", "0,2-8,10-15")
    assert explain(node, pod(8))["containers"]["app"]["cpus"] == "4-7,12-15"


def test_the_checkpoints_policy_outweighs_a_file_that_was_edited(explain):
    unpinned = explain(Kubelet(STATIC).checkpoint("", policy="none"), pod(10))
    assert (unpinned["admitted"], unpinned["containers"]["app"]["cpus"]) == (True, None)
    pinned = explain(fragmented({"cpuManagerPolicy": "none"}), pod(2))
    assert pinned["containers"]["app"]["cpus"]
    assert all("settings_outdated" in each["unchecked_codes"] for each in (pinned, unpinned))


def test_a_rejected_pod_is_explained_by_its_status_where_the_settings_are_unknown(explain):
    answer = explain(fragmented(), pod(6, status=REJECTED))
    assert (answer["reason"], answer["cause"]["code"]) == ("TopologyAffinityError", "fragmented")
    assert "suppose that the topology policy is single-numa-node" in answer["explanation"]
    assert {fix["kind"] for fix in answer["fixes"]} == {"manifest", "move_pods"}


def test_a_rejected_pod_that_would_fit_now_is_told_both(explain):
    answer = explain(Kubelet(STATIC), pod(6, status=REJECTED))
    assert (answer["admitted"], answer["reason"]) == (False, "TopologyAffinityError")
    assert "would fit here now" in answer["message"]
    assert answer["fixes"][0]["containers"]["app"]["cpus"] == "1-3,9-11"


def test_a_status_is_not_about_another_node(explain):
    answer = explain(Kubelet(STATIC), pod(6, status=REJECTED), "--node-name", "spare")
    assert (answer["admitted"], "worker rejected it" in answer["explanation"]) == (True, True)


def test_a_running_pod_is_shown_with_what_it_holds(explain):
    node = Kubelet(STATIC).runs("db", "7,15").checkpoint("0-6,8-14", db="7,15")
    assert explain(node, pod(2, "db", RUNNING))["containers"]["app"]["cpus"] == "7,15"
    assert explain(node, pod(2, "db"))["containers"]["app"]["cpus"] == "1,9"


def test_a_running_pod_that_could_not_come_again_is_told_both(explain):
    node = Kubelet(STATIC).runs("db", "1-7,9-11").checkpoint("0,8,12-15", db="1-7,9-11")
    answer = explain(node, pod(10, "db", RUNNING))
    assert (answer["admitted"], answer["containers"]["app"]["numa_nodes"]) == (True, "0-1")
    assert "created again, it would be rejected (TopologyAffinityError)" in answer["explanation"]


def test_a_finished_pod_holds_nothing_but_its_successor_does(explain):
    finished = pod(4, "cache", {"phase": "Succeeded"})
    assert explain(fragmented(STATIC), pod(8), pods=[pod(2, "db", RUNNING), finished])["admitted"]
    finished["metadata"]["uid"] = "an-earlier-one"
    assert not explain(fragmented(STATIC), pod(8), pods=[finished])["admitted"]


@pytest.mark.parametrize("failed_before", [True, False])
def test_a_pending_pod_that_will_be_refused_holds_nothing(explain, failed_before):
    others = [pod(2, "db", RUNNING), pod(4, "cache", RUNNING), pod(6, "next", {"phase": "Pending"}, "train")]
    others += [pod(6, "last", REJECTED, "train")] if failed_before else []
    assert explain(fragmented(STATIC), pod(4), pods=others)["admitted"]


def test_the_verdict_comes_before_the_caveats(tmp_path):
    fragmented().root(tmp_path)
    lines = run("explain", "-f-", "--root", tmp_path, stdin=json.dumps(pod(6))).stdout.splitlines()
    assert lines[0] == "shop/new: cannot tell"
    assert any(line.startswith("Not checked: The requests") for line in lines)


def test_plan_cannot_tell_either_until_it_is_given_the_settings(tmp_path):
    fragmented().root(tmp_path / "worker")
    (tmp_path / "settings.json").write_text(json.dumps(STATIC))
    arguments = "plan", "-f-", "--node", tmp_path / "worker"

    def reason(*more):
        (workload,) = run_json(*arguments, *more, stdin=json.dumps(pod(6)), status=1)["workloads"]
        return workload["placements"][0]["reason"]

    assert (reason(), reason("--kubelet-config", tmp_path / "settings.json")) == ("undecided", "TopologyAffinityError")
    assert "Cannot tell whether 1 of 1" in run(*arguments, stdin=json.dumps(pod(6))).stdout
    assert "was rejected (TopologyAffinityError)" in refusal(*arguments, stdin=json.dumps(pod(6, status=REJECTED)))


@pytest.mark.parametrize(("cpus", "reason"), [(2, None), (6, "undecided")])
def test_a_pod_level_budget_that_a_newer_kubelet_may_align_is_undecided_unless_it_fits(explain, cpus, reason):
    manifest = pod(cpus)
    manifest["spec"]["resources"] = manifest["spec"]["containers"][0].pop("resources")
    node = fragmented(STATIC | {"featureGates": {"PodLevelResourceManagers": True}})
    assert explain(node, manifest, "--kubelet-version", "1.36")["reason"] == reason


def test_a_rejection_counts_without_the_nodes_name(explain):
    manifest = pod(2, status=REJECTED)
    del manifest["spec"]["nodeName"]
    assert explain(Kubelet(STATIC), manifest, "--node-name", "worker")["reason"] == "TopologyAffinityError"


def test_a_refusal_under_node_pressure_is_a_rejection_and_a_later_eviction_is_not(explain):
    evicted = REJECTED | {"reason": "Evicted", "message": "The node was low on resource: memory."}
    assert explain(Kubelet(STATIC), pod(2, status=evicted))["admitted"]
    refused = pod(2, status=evicted | {"message": "Pod was rejected: The node had condition: [DiskPressure]. "})
    with running_agent() as agent:
        of_agent = run_json("explain", "-f-", "--socket", agent.socket, stdin=json.dumps(refused), status=1)
    for answer in (explain(Kubelet(STATIC), refused), of_agent):
        assert (answer["reason"], "not modelled" in answer["message"]) == ("Evicted", True)
        assert not any("Create it again" in fix["summary"] for fix in answer["fixes"])


def test_a_pod_that_ran_and_could_not_come_again_is_told_both(explain):
    answer = explain(fragmented(STATIC), pod(6, status=RUNNING | {"phase": "Succeeded"}))
    assert "worker admitted it, and that it has ended" in answer["explanation"]


@pytest.mark.parametrize(("settings", "code"), [(None, "settings_unknown"), (STATIC, "settings_outdated")])
def test_a_cpu_that_a_pod_holds_is_not_reserved(explain, settings, code):
    node = Kubelet(settings).runs("db", "0-3,8-11").checkpoint("4-7,12-15", db="0-3,8-11")
    answer = explain(node, pod(2))
    assert (answer["containers"]["app"]["numa_nodes"], code in answer["unchecked_codes"]) == ("1", True)
    assert not explain(node, pod(8))["admitted"]


@pytest.mark.parametrize("edited", [{"cpuManagerPolicy": "static"}, STATIC | {"topologyManagerPolicy": "single"}])
def test_a_file_that_no_kubelet_starts_with_is_not_that_of_a_node_with_pinned_pods(explain, edited):
    assert "settings_outdated" in explain(fragmented(edited), pod(2))["unchecked_codes"]
    assert explain(fragmented(edited), pod(6))["reason"] == "undecided"


def test_pins_that_the_settings_do_not_explain_are_named(explain):
    node = Kubelet({"cpuManagerPolicy": "none"}).runs("db", "4-7,12-15").runs("web", "0-3,8-11", "/burstable")
    assert "pins_unexplained" in explain(node, pod(2))["unchecked_codes"]


def test_a_pin_on_the_cpu_that_is_only_assumed_to_be_reserved_is_held(explain):
    node = Kubelet().runs("db", "0-3,8-11")
    assert explain(node, pod(2))["containers"]["app"]["numa_nodes"] == "1"
    assert not explain(node, pod(8))["admitted"]


def test_what_a_rejected_pod_left_in_the_checkpoint_is_free(explain):
    node = fragmented(STATIC).without_cgroups()
    assert explain(node, pod(8), pods=[pod(2, "db", RUNNING), pod(4, "cache", REJECTED)])["admitted"]


def test_a_finished_pod_holds_nothing_in_a_plan(tmp_path):
    fragmented(STATIC).root(tmp_path / "worker")
    given = {"kind": "List", "items": [pod(4, "cache", RUNNING | {"phase": "Succeeded"}), pod(8)]}
    (workload,) = run_json("plan", "-f-", "--node", tmp_path / "worker", stdin=json.dumps(given))["workloads"]
    assert workload["placements"][0]["admitted"]
