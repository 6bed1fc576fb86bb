"""Each command follows the kubelet's version, and `preflight` rehearses a change of it."""

import json

import pytest

from numaward.model.preflight import PresentNode, Proposal
from numaward.model.settings import KubeletSettings
from numaward.placement.preflight.verdict import preflight
from tests.support.agent import running_agent
from tests.support.commands import refusal, run, run_json
from tests.support.machines import machine_tree, write_tree
from tests.support.placing import STATIC, machine
from tests.support.planning import node_manifest, workload

FOLDER = "var/lib/kubelet"
CGROUP_V1 = {"sys/fs/cgroup/cpu/cpu.shares": "1024"}
SIZES = {"cpu": "2", "memory": "1Gi"}
# Kubelets pin this pod up to 1.33, and pass over it from 1.34.
BUDGETED = workload(containers={"app": {"limits": SIZES}}, resources={"requests": SIZES, "limits": SIZES})


@pytest.fixture
def bare(tmp_path):
    return write_tree(tmp_path / "worker", *machine_tree())


@pytest.fixture
def node(bare, monkeypatch):
    def write(version, config=None, files=None):
        monkeypatch.setattr("numaward.sampling.kubelet.find_kubelet_version", lambda root: version)
        state = {
            "config.yaml": STATIC | (config or {}),
            "cpu_manager_state": {"policyName": "static", "defaultCpuSet": "0-15"},
            "memory_manager_state": {"policyName": "None"},
        }
        return write_tree(bare, {f"{FOLDER}/{name}": json.dumps(each) for name, each in state.items()} | (files or {}))

    return write


def codes(concerns):
    return [each["code"] for each in concerns]


def versioned(manifest, version):
    return manifest | {"status": manifest["status"] | {"nodeInfo": {"kubeletVersion": version}}}


@pytest.mark.parametrize(
    ("written", "modelled", "cpus"),
    [
        ("1.30", "1.30", "1,9"),
        ('"1.30"', "1.30", "1,9"),
        ("1.31", "1.31", "1,9"),
        ("v1.31.4-eks-abc", "1.31", "1,9"),
        ("v1.30.2+k3s1", "1.30", "1,9"),
        ("null", "1.34", None),
    ],
)
def test_a_scenario_names_its_kubelet(bare, written, modelled, cpus):
    rest = json.dumps({"config": STATIC, "steps": [{"add": BUDGETED}]})
    for scenario in (f"--- {{kubelet: {written}, {rest[1:]}", f'{{"kubelet": {written}, {rest[1:]}'):
        result = run_json("simulate", "-", "--root", bare, stdin=scenario)
        assert (result["kubelet_modelled"], result["unchecked"]) == (modelled, [])
        assert result["steps"][0]["containers"]["app"]["cpus"] == cpus


@pytest.mark.parametrize("written", ["latest", "31", "true", '""', "[1.31]", "1.31.x"])
def test_what_is_no_version_is_refused(bare, written):
    assert "kubelet: " in refusal("simulate", "-", "--root", bare, stdin=f"kubelet: {written}\nconfig: {{}}\nsteps: []")


def test_a_refusal_to_start_that_was_never_seen_says_so(bare):
    scenario = "kubelet: 1.36\nconfig: {featureGates: {MemoryManager: true}}\nsteps: []"
    result = run_json("simulate", "-", "--root", bare, stdin=scenario, status=1)
    assert result["unchecked_codes"] == ["version_not_recorded"]
    assert "not checked against" in " ".join(run("simulate", "-", "--root", bare, stdin=scenario).stdout.split())


@pytest.mark.parametrize("has_kubelet", [True, False])
def test_explain_decides_as_the_version_that_it_prints(bare, node, has_kubelet):
    line = "explain", "-f", "-", "--root", node(None) if has_kubelet else bare, "--kubelet-version", "1.30"
    result = run_json(*line, stdin=json.dumps(BUDGETED))
    assert (result["kubelet_modelled"], result["containers"]["app"]["cpus"]) == ("1.30", "1,9")
    assert "Decided as kubelet 1.30 does" in run(*line, stdin=json.dumps(BUDGETED)).stdout


def test_the_version_comes_over_the_socket(tmp_path):
    (tmp_path / "config.json").write_text(json.dumps(STATIC))
    with running_agent("--kubelet-config", tmp_path / "config.json", "--kubelet-version", "v1.32.3") as agent:
        result = run_json("explain", "-f", "-", "--socket", agent.socket, stdin=json.dumps(BUDGETED))
    assert result["kubelet_modelled"] == "1.32"


@pytest.mark.parametrize(("version", "cpus"), [("v1.33.4-gke.1", "1,9"), ("v1.34.3", None), ("fake", None)])
def test_plan_takes_a_snapshots_version_from_its_manifest(node, version, cpus):
    manifests = json.dumps({"kind": "List", "items": [BUDGETED, versioned(node_manifest("worker"), version)]})
    (result,) = run_json("plan", "-f", "-", "--node", node(None), stdin=manifests)["workloads"]
    assert result["placements"][0]["containers"]["app"]["cpus"] == cpus


@pytest.mark.parametrize(("version", "traps"), [("v1.33.4", []), ("v1.34.3", ["nearly_pinned"])])
def test_a_trap_is_named_only_where_a_nodes_version_has_it(version, traps):
    manifests = json.dumps({"kind": "List", "items": [BUDGETED, versioned(node_manifest("worker"), version)]})
    (result,) = run_json("plan", "-f", "-", stdin=manifests)["workloads"]
    assert codes(result["warnings"]) == traps


def test_an_upgrade_keeps_the_settings_drains_the_node_and_names_the_pods_that_it_unpins(node):
    line = "preflight", "--root", node("v1.32.3"), "--kubelet-version", "1.34", "--pods", "-"
    verdict = run_json(*line, stdin=json.dumps(BUDGETED))
    assert (verdict["upgrade_from"], verdict["kubelet_modelled"], verdict["unchecked"]) == ("1.32", "1.34", [])
    unpinned, *changes = (each["problem"] for each in verdict["warnings"])
    assert "default/app" in unpinned
    assert ["spec.resources" in changes[0], "no CFS quota" in changes[1], len(changes)] == [True, True, 2]
    assert "drain" in verdict["rollout"][0]["commands"][0]
    assert verdict["rollout"][1]["summary"].startswith("Install kubelet 1.34 and restart")


def test_a_new_patch_is_no_upgrade(node):
    verdict = run_json("preflight", "--root", node("v1.33.1"), "--kubelet-version", "v1.33.4")
    assert (verdict["upgrade_from"], verdict["warnings"], len(verdict["rollout"])) == (None, [], 1)


def test_a_gate_that_the_new_version_has_lost_blocks_until_the_new_settings_drop_it(node, tmp_path):
    root = node("v1.32.3", {"featureGates": {"CPUManager": True, "NodeSwap": True}})
    line = "preflight", "--root", root, "--kubelet-version", "1.33"
    verdict = run_json(*line, status=1)
    assert (codes(verdict["blockers"]), verdict["unchecked_codes"]) == (["bad_feature_gate"], ["gates_not_judged"])
    assert "Kubelet 1.33, in place of 1.32, would not start" in run(*line).stdout
    (tmp_path / "new.json").write_text(json.dumps(STATIC))
    verdict = run_json(*line, "--kubelet-config", tmp_path / "new.json")
    assert "kubelet 1.33 and the new configuration" in verdict["rollout"][1]["summary"]


def test_a_gate_may_be_turned_off_with_the_one_that_needs_it(node):
    gates = {"PodLevelResources": False, "InPlacePodLevelResourcesVerticalScaling": False}
    assert run_json("preflight", "--root", node("v1.35.1", {"featureGates": gates}), "--kubelet-version", "1.36")[
        "starts"
    ]


@pytest.mark.parametrize(
    ("config", "version", "blockers", "unchecked"),
    [
        ({}, "1.35", ["cgroup_v1"], ["version_not_recorded"]),
        ({"failCgroupV1": False}, "1.35", [], ["version_not_recorded"]),
        ({"failCgroupV1": True}, "1.31", ["cgroup_v1"], []),
        ({"failCgroupV1": True}, "1.30", [], []),
    ],
)
def test_an_upgrade_on_cgroup_v1(node, config, version, blockers, unchecked):
    root = node("v1.30.3", config, CGROUP_V1)
    verdict = run_json("preflight", "--root", root, "--kubelet-version", version, status=len(blockers))
    assert (codes(verdict["blockers"]), verdict["unchecked_codes"]) == (blockers, unchecked)


@pytest.mark.parametrize(("running", "blockers"), [("1.34", ["cgroup_v1"]), ("1.35", [])])
def test_a_default_that_the_kubelet_reported_does_not_outlast_its_version(running, blockers):
    settings = KubeletSettings(fail_cgroup_v1=False)
    present = PresentNode(machine(), (), 1, kubelet_version=running, settings=settings, settings_have_defaults=True)
    verdict = preflight(Proposal(settings, False, kubelet_version="1.36", keeps_settings=True), present, None, None)
    assert [each.code for each in verdict.blockers] == blockers
    assert ("cgroup_v1_setting" in [gap.code for gap in verdict.unchecked]) == bool(blockers)


def test_cpus_of_whole_pods_stop_a_kubelet_without_their_gate(node, tmp_path):
    state = {"policyName": "static", "defaultCpuSet": "0,5-15", "entries": {"uid": {"app": "1-2"}}}
    state |= {"data": json.dumps(state | {"podEntries": {"uid": {"cpuSet": "1-4"}}})}
    gates = {"featureGates": {"PodLevelResourceManagers": True}}
    root = node("v1.37.0", gates, {f"{FOLDER}/cpu_manager_state": json.dumps(state)})
    assert run_json("preflight", "--root", root, "--kubelet-version", "1.37")["starts"]
    (tmp_path / "new.json").write_text(json.dumps(STATIC))
    verdict = run_json("preflight", "--root", root, "--kubelet-config", tmp_path / "new.json", status=1)
    assert codes(verdict["blockers"]) == ["checkpoint_cpus"]


def test_an_upgrade_needs_the_settings(bare):
    assert "--kubelet-config" in refusal("preflight", "--root", bare, "--kubelet-version", "1.35")
    assert "--kubelet-version" in refusal("preflight", "--root", bare)
