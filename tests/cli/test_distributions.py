"""Settings in each distribution's own format, laid over a node's."""

import json

import pytest

from tests.support.commands import refusal, run_json
from tests.support.nodes import Node

# The machine has two NUMA nodes of 8 CPUs.
NEW = {"cpuManagerPolicy": "static", "topologyManagerPolicy": "single-numa-node"}
ARGS = {"cpu-manager-policy": "static", "topology-manager-policy": "single-numa-node"}
FLAGS = [f"{name}={value}" for name, value in ARGS.items()]
PRESENT = {"kind": "KubeletConfiguration", "cpuManagerPolicy": "static", "reservedSystemCPUs": "0-1"}
CHECKPOINT = {"policyName": "static", "defaultCpuSet": "0-15"}


def kind(name, group, **fields):
    return {"apiVersion": f"{group}/v1".lstrip("/"), "kind": name, **fields}


EKS = kind("NodeConfig", "node.eks.aws", spec={"kubelet": {"config": NEW}})
TALOS = {"machine": {"kubelet": {"extraConfig": NEW}}}
MIME = (
    'MIME-Version: 1.0\nContent-Type: multipart/mixed; boundary="B"\n\n--B\nContent-Type: text/x-shellscript\n\n'
    f"#!/bin/sh\n--B\nContent-Type: application/node.eks.aws\n\n{json.dumps(EKS)}\n--B--\n"
)
JOIN = kind("JoinConfiguration", "kubeadm.k8s.io", nodeRegistration={"kubeletExtraArgs": ARGS})
NAMED_ARGS = [{"name": name, "value": value} for name, value in ARGS.items()]
INIT = kind("InitConfiguration", "kubeadm.k8s.io", nodeRegistration={"kubeletExtraArgs": NAMED_ARGS})
PATCHES = {
    "kubeadm join": JOIN,
    "eks": EKS,
    "eks flags": kind("NodeConfig", "node.eks.aws", spec={"kubelet": {"flags": [f"--{each}" for each in FLAGS]}}),
    "mime": MIME,
    "eksctl": kind("ClusterConfig", "eksctl.io", nodeGroups=[{}, {"kubeletExtraConfig": NEW}]),
    "gke": {"kubeletConfig": {"cpuManagerPolicy": "static", "topologyManager": {"policy": "single-numa-node"}}},
    "aks": NEW | {"cpuCfsQuota": True},
    "k3s": {"kubelet-arg": FLAGS},
    "k0s": kind("ClusterConfig", "k0s.k0sproject.io", spec={"workerProfiles": [{"values": NEW}]}),
    "microk8s": {"extraKubeletArgs": {f"--{name}": value for name, value in ARGS.items()}},
    "talos": TALOS,
    "talos document": kind("KubeletConfig", "", extraArgs=ARGS),
    "openshift": kind("KubeletConfig", "machineconfiguration.openshift.io", spec={"kubeletConfig": NEW}),
}


@pytest.fixture
def save(tmp_path):
    def saved(document, encoding="utf-8", newline=None):
        path = tmp_path / str(len(list(tmp_path.iterdir())))
        path.write_text(document if isinstance(document, str) else json.dumps(document), encoding, newline=newline)
        return path

    return saved


@pytest.fixture
def options(tmp_path, save):
    def options_for(document, present=PRESENT, checkpoint=CHECKPOINT, **saving):
        node, folder = Node(), tmp_path / f"node{len(list(tmp_path.iterdir()))}"
        files = {"config.yaml": present, "cpu_manager_state": checkpoint}
        node.files |= {f"var/lib/kubelet/{name}": json.dumps(each) for name, each in files.items() if each}
        node.root(folder)
        return "--root", folder, "--kubelet-config", save(document, **saving)

    return options_for


def pod(cpus):
    containers = [{"name": "app", "resources": {"limits": {"cpu": cpus, "memory": "64Mi"}}}]
    return {"kind": "Pod", "metadata": {"name": "new"}, "spec": {"containers": containers}}


@pytest.mark.parametrize("name", PATCHES)
def test_a_patch_is_laid_over_the_nodes_settings(options, save, name):
    given = options(PATCHES[name], encoding="utf-8-sig", newline="\r\n")
    verdict = run_json("preflight", *given)
    assert (verdict["shared_pool"]["reserved_cpus"], verdict["warnings"]) == ("0-1", [])
    assert run_json("explain", "-f", save(pod(9)), *given, status=1)["reason"] == "TopologyAffinityError"


@pytest.mark.parametrize(
    "patch", [EKS, {"kubelet-arg": ["max-pods=9"]}, {"kubeletConfig": {"memoryManager": {"policy": "Static"}}}]
)
def test_what_lies_beneath_a_patch_is_unknown_and_no_blocker(options, save, patch):
    given = options(patch, present=None)
    assert "patch_base_unknown" in run_json("preflight", *given)["unchecked_codes"]
    assert "patch_base_unknown" in run_json("explain", "-f", save(pod(2)), *given)["unchecked_codes"]


def test_an_unknown_topology_policy_beneath_a_patch_leaves_a_wide_pod_undecided(options, save):
    given = options({"kubelet-arg": ["reserved-cpus=0"]}, present=None)
    assert run_json("explain", "-f", save(pod(9)), *given, status=1)["reason"] == "undecided"


def test_kubeadms_config_map_is_whole(options):
    config_map = kind("ConfigMap", "", data={"kubelet": "kind: KubeletConfiguration\ncpuManagerPolicy: static\n"})
    blockers = run_json("preflight", *options(config_map), status=1)["blockers"]
    assert [each["code"] for each in blockers] == ["no_reserved_cpu"]


def test_only_talos_deletes_the_checkpoint_itself(options):
    node = PRESENT | {"cpuManagerPolicy": "none"}, {"policyName": "none"}
    assert run_json("preflight", *options(TALOS, *node))["starts"]
    assert not run_json("preflight", *options(EKS, *node), status=1)["starts"]


@pytest.mark.parametrize("document", [{"kubelet-arg": [*FLAGS, "cpu-pinning=true"]}, "--max-pods=9 --cpu-pinning"])
def test_a_flag_that_the_kubelet_lacks_gets_no_clean_bill(options, save, document):
    assert run_json("preflight", *options(document), status=1)["blockers"][0]["code"] == "unknown_flag"
    *root, _, file = options(document)
    for option in ("--kubelet-config", "--policy"):
        assert "--cpu-pinning is no flag" in refusal("explain", "-f", save(pod(1)), *root, option, file)


@pytest.mark.parametrize(
    ("document", "message"),
    [
        ({"node-name": "worker"}, "has no kubelet setting"),
        ({"kubeletConfig": {"cpuPolicy": "static"}}, "sets nothing that bears on placement"),
        ({"machine": {"kubelet": {"image": "x"}}}, "nothing under machine.kubelet.extraConfig"),
        ({"kubelet-arg": ["config=/etc/k.yaml"]}, "names further settings"),
        (kind("ClusterConfig", "eksctl.io", nodeGroups=[{"kubeletExtraConfig": NEW}] * 2), "several groups of nodes"),
        (kind("PerformanceProfile", "performance.openshift.io"), "oc get kubeletconfig"),
        ({"kubelet_cpu_manager_policy": "static"}, "Kubespray"),
        ('[settings.kubernetes]\ncpu-manager-policy = "static"\n', "Bottlerocket"),
        ("[Service]\nEnvironment=A=b\n", "a systemd unit"),
    ],
)
def test_a_file_that_is_not_read_is_named_for_what_it_is(options, document, message):
    assert message in refusal("preflight", *options(document))


def test_kubeadms_extra_arguments_beat_the_configuration_beside_them(options, save):
    documents = INIT, kind("ClusterConfiguration", "kubeadm.k8s.io"), PRESENT
    given = options("\n---\n".join(map(json.dumps, documents)))
    assert run_json("explain", "-f", save(pod(9)), *given, status=1)["reason"] == "TopologyAffinityError"


def test_settings_that_are_indented_too_far_get_no_clean_bill(options):
    document = PRESENT | {"apiVersion": "kubelet.config.k8s.io/v1beta1", "kubeletConfig": NEW}
    assert [each["code"] for each in run_json("preflight", *options(document))["warnings"]] == ["ignored_field"]


@pytest.mark.parametrize(("version", "status"), [("1.30", 0), ("1.31", 1)])
def test_the_iptables_bits_are_flags_up_to_1_30(options, version, status):
    given = options({"kubelet-arg": ["iptables-drop-bit=15"]})
    assert run_json("preflight", *given, "--kubelet-version", version, status=status)["starts"] == (not status)
