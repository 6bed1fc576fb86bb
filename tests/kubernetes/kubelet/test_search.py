import pytest

from numaward.host.root import MemoryRoot
from numaward.kubernetes.kubelet.launch import find_launch
from numaward.kubernetes.kubelet.search import find_kubelet_settings
from numaward.sampling.kubelet import KubeletReader

STATIC = "kind: KubeletConfiguration\ncpuManagerPolicy: static\n"
KUBECONFIG = "apiVersion: v1\nkind: Config\nusers:\n- user: {token: s3cret}\n"
KUBEADM, OPENSHIFT = "var/lib/kubelet/config.yaml", "etc/kubernetes/kubelet.conf"
K3S_DROP_INS, K3S_CONFIG = "var/lib/rancher/k3s/agent/etc/kubelet.conf.d", "etc/rancher/k3s/config.yaml"
K3S = {f"{K3S_DROP_INS}/00-k3s-defaults.conf": "{}", "proc/7/cmdline": "/usr/local/bin/k3s server\0"}
K3S_UNIT = "[Service]\nExecStart=/bin/k3s \\\n  server \\\n  '--kubelet-arg' \\\n  'cpu-manager-policy=static' \\\n"
EKS = "etc/kubernetes/kubelet/config.json"
UNIT_DROP_IN = "etc/systemd/system/kubelet.service.d/20-extra.conf"
EXTRA_ARGS = '[Service]\nEnvironment="KUBELET_EXTRA_ARGS=--v=2 \\\n  --cpu-manager-policy={}"\n'


def process(*arguments, program="/usr/bin/kubelet"):
    return {"proc/7/cmdline": "\0".join([program, *arguments, ""])}


def search(files):
    root = MemoryRoot(files)
    return find_kubelet_settings(root, find_launch(root))


@pytest.mark.parametrize(
    "files",
    [
        {KUBEADM: STATIC, OPENSHIFT: KUBECONFIG},
        {KUBEADM: "{}", "var/lib/kubelet/kubeadm-flags.env": 'KUBELET_KUBEADM_ARGS="--cpu-manager-policy=static"'},
        {EKS: "{}", f"{EKS}.d/40-user.conf": STATIC},
        {KUBEADM: "{}", UNIT_DROP_IN: EXTRA_ARGS.format("static")},
        {KUBEADM: STATIC, UNIT_DROP_IN: EXTRA_ARGS.format("none"), "etc/default/kubelet": "KUBELET_EXTRA_ARGS="},
        {EKS: STATIC},
        {f"{K3S_DROP_INS}/00-k3s-defaults.conf": STATIC},
        {OPENSHIFT: STATIC, "etc/openshift/kubelet.conf.d/20.conf": "systemReserved: {cpu: 500m}"},
        {OPENSHIFT: STATIC, "etc/node-sizing.env": "SYSTEM_RESERVED_MEMORY=1Gi\nSYSTEM_RESERVED_CPU=500m\n"},
        {"etc/default/kubelet": "KUBELET_FLAGS=--max-pods=30 --cpu-manager-policy=static"},
        process("--config", "/opt/k") | {"opt/k": STATIC, KUBEADM: "{}"},
        process("--config=/k", "--config-dir=/d/") | {"k": "{}", "d/a.conf": STATIC},
        process("--config=/k", "--cpu-manager-policy=static") | {"k": "{}"},
        process() | {"proc/7/cgroup": "0::/kubepods/x", KUBEADM: STATIC},
        {"etc/kubernetes/kubelet-config.yaml": STATIC, KUBEADM: "{}"},
        {"run/k0s/kubelet/config.yaml": STATIC},
        {f"{EKS}/.keep": "", f"{K3S_DROP_INS}/.keep": "", KUBEADM: STATIC},
        K3S | {K3S_CONFIG: "kubelet-arg: [--cpu-manager-policy=static]"},
        K3S | {K3S_CONFIG: "kubelet-arg: cpu-manager-policy=static", f"{K3S_CONFIG}.d/a.yaml": "kubelet-arg+: [v=2]"},
        K3S
        | {
            K3S_CONFIG: "kubelet-arg: [max-pods=x]",
            f"{K3S_CONFIG}.d/a.yml": "kubelet-arg: [cpu-manager-policy=static]",
        },
        K3S | process("agent", "--kubelet-arg=cpu-manager-policy=static", program="k3s"),
        K3S | {"etc/systemd/system/k3s.service": K3S_UNIT},
        process("--kubelet-args-file=/args", program="/snap/kubelite") | {"args": "--cpu-manager-policy=static\n"},
        {"var/snap/microk8s/current/args/kubelet": "--root-dir=${SNAP_COMMON}/k\n--cpu-manager-policy=static\n"},
    ],
)
def test_the_settings_are_found_under_a_root(files):
    assert search(files).cpu_policy == "static"


@pytest.mark.parametrize(
    ("files", "missing"),
    [
        ({}, ""),
        ({OPENSHIFT: KUBECONFIG}, ""),
        ({"var/lib/kubelet/kubeadm-flags.env": 'KUBELET_KUBEADM_ARGS="--max-pods=30"'}, ""),
        (process("--config=/not/mounted") | {KUBEADM: STATIC}, "/not/mounted"),
        (process("--config=/k") | {"k/.keep": ""}, "/k"),
        (process(f"--config=/{EKS}", f"--config-dir=/{EKS}.d") | {EKS: STATIC}, f"/{EKS}.d/"),
        ({OPENSHIFT: STATIC}, "/etc/openshift/kubelet.conf.d/"),
        (K3S, f"/{K3S_CONFIG}"),
        (process(program="kubelite"), "/var/snap/microk8s/current/args/kubelet"),
    ],
)
def test_settings_that_are_partly_out_of_sight_are_unknown(files, missing):
    assert search(files).startswith(f"its configuration was not found ({missing} is" if missing else "its config")


@pytest.mark.parametrize("folder", ["data/kubelet", "var/lib/kubelet"], ids=["on the host", "as the chart mounts it"])
def test_the_checkpoints_follow_the_root_dir_but_for_the_devices(folder):
    files = process("--config=/k", "--root-dir=/data/kubelet/") | {
        "k": STATIC,
        f"{folder}/cpu_manager_state": '{"policyName": "static", "defaultCpuSet": "0-3"}',
        "var/lib/kubelet/device-plugins/kubelet_internal_checkpoint": '{"Data": {}}',
    }
    reader = KubeletReader(MemoryRoot(files))
    facts = reader.current(reader.configured())
    assert (facts.folder, str(facts.cpu_checkpoint.shared_cpus), facts.device_checkpoint.entries) == (folder, "0-3", {})
