import json

import pytest

from numaward.kubernetes.kubelet.config import as_configuration, parse_kubelet_settings
from numaward.kubernetes.kubelet.given import read_kubelet_settings
from numaward.model.errors import InputError
from numaward.model.idset import IdSet
from numaward.model.quantity import Quantity
from numaward.model.settings import DEFAULT_EVICTION_HARD, KubeletSettings, MemoryReservation
from tests.support import needs
from tests.support.machines import write_tree

STATIC = "kind: KubeletConfiguration\ncpuManagerPolicy: static\n"
KUBECONFIG = "apiVersion: v1\nkind: Config\nusers:\n- user: {token: s3cret}\n"

EVERYTHING = KubeletSettings(
    cpu_policy="static",
    cpu_options={"full-pcpus-only": "true", "unheard-of": "1"},
    memory_policy="Static",
    topology_policy="Wrong",
    topology_scope="pod",
    topology_options={"max-allowable-numa-nodes": "16"},
    reserved_cpus=IdSet([0, 8]),
    kube_reserved={"cpu": Quantity(500), "pid": Quantity.of(1000)},
    system_reserved={"memory": Quantity.of(2**30)},
    reserved_memory=(
        MemoryReservation(0, {"memory": Quantity.of(2**30), "hugepages-2Mi": Quantity.of(2**21)}),
        MemoryReservation(1, {"memory": Quantity.of(2**20)}),
    ),
    kube_reserved_cgroup="/kube",
    system_reserved_cgroup="/system",
    eviction_hard={"memory.available": "1Mi", "nodefs.available": "5%"},
    feature_gates={"A": True, "B": False},
    max_pods=250,
    pods_per_core=10,
    cpu_cfs_quota=False,
)
AS_FILE = """
cpuManagerPolicy: static
cpuManagerPolicyOptions: {full-pcpus-only: true, unheard-of: "1"}
memoryManagerPolicy: Static
topologyManagerPolicy: Wrong
topologyManagerScope: pod
topologyManagerPolicyOptions: {max-allowable-numa-nodes: 16}
reservedSystemCPUs: 0,8
kubeReserved: {cpu: 500m, pid: "1000"}
systemReserved: {memory: 1Gi}
reservedMemory: [{limits: {memory: 1Gi, hugepages-2Mi: 2Mi}}, {numaNode: 1, limits: {memory: 1Mi}}]
kubeReservedCgroup: /kube
systemReservedCgroup: /system
evictionHard: {memory.available: 1Mi, nodefs.available: 5%}
featureGates: {A: true, B: false}
maxPods: 250
podsPerCore: 10
cpuCFSQuota: false
fieldOfTheFuture: [1]
"""
AS_FLAGS = """# A comment's quote is no quote.
KUBELET_KUBEADM_ARGS="--cpu-manager-policy=none --cpu_manager_policy static --memory-manager-policy=Static --v=2 \\
  --cpu-manager-policy-options=full-pcpus-only=true --cpu-manager-policy-options unheard-of=1 --cpu-cfs-quota=0"
export KUBELET_EXTRA_ARGS=--topology-manager-policy=Wrong\xa0--topology-manager-scope=pod --reserved-cpus=0,8
--topology-manager-policy-options=max-allowable-numa-nodes=16 --kube-reserved=cpu=500m,pid=1000 --rotate-certificates
--system-reserved=memory=1Gi --reserved-memory '0:memory=1Gi,hugepages-2Mi=2Mi;1:memory=1Mi'
--kube-reserved-cgroup=/kube --system-reserved-cgroup=/system --eviction-hard=memory.available<1Mi,nodefs.available<5%
--feature-gates=A=true --feature-gates=B=false --max-pods=250 --pods-per-core=10
"""


@pytest.fixture
def read(tmp_path):
    def read_files(files):
        write_tree(tmp_path, files)
        return read_kubelet_settings([tmp_path / name for name in dict.fromkeys(path.split("/")[0] for path in files)])

    return read_files


@pytest.mark.parametrize("text", [AS_FILE, AS_FLAGS], ids=["file", "flags"])
@pytest.mark.parametrize(("encoding", "newline"), [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r\n")])
def test_every_setting_is_read(tmp_path, text, encoding, newline):
    (tmp_path / "saved").write_text(text, encoding=encoding, newline=newline)
    assert read_kubelet_settings([tmp_path / "saved"]) == EVERYTHING


def test_what_is_absent_or_empty_has_the_kubelets_default():
    assert parse_kubelet_settings({"cpuManagerPolicy": "", "maxPods": 0, "kubeReserved": None}) == KubeletSettings()


def test_flags_beat_drop_ins_which_beat_the_file_in_whatever_order_they_are_named(read):
    settings = read(
        {
            "flags.env": 'KUBELET_ARGS="--pods-per-core=3 --system-reserved=cpu=3 --feature-gates=B=false"',
            "conf.d/20.conf": "maxPods: 20\npodsPerCore: 2\nkubeReserved: {cpu: 2, pid: null}\ncpuManagerPolicy: null",
            "conf.d/10/inner.conf": "maxPods: 10\ntopologyManagerScope: pod",
            "conf.d/30.yaml": "maxPods: 30",
            "config.yaml": STATIC
            + "maxPods: 1\nkubeReserved: {cpu: 1, memory: 1, pid: 1}\nsystemReserved: {memory: 1}\n"
            + "featureGates: {A: true, B: true}",
        }
    )
    assert settings == KubeletSettings(
        max_pods=20,
        pods_per_core=3,
        topology_scope="pod",
        kube_reserved={"cpu": Quantity.of(2), "memory": Quantity.of(1)},
        system_reserved={"cpu": Quantity.of(3)},
        feature_gates={"A": True, "B": False},
    )


DISK = {"nodefs.available": "1%"}
DISK_TEXT = json.dumps({"evictionHard": DISK})


@pytest.mark.parametrize(
    ("files", "thresholds"),
    [
        ({"config": STATIC}, DEFAULT_EVICTION_HARD),
        ({"config": "evictionHard: {}"}, {}),
        ({"config": DISK_TEXT}, DISK),
        ({"config": f"evictionHard: {DISK}\nmergeDefaultEvictionSettings: true"}, DEFAULT_EVICTION_HARD | DISK),
        ({"config": STATIC, "d/a.conf": DISK_TEXT}, DEFAULT_EVICTION_HARD | DISK),
        ({"d/a.conf": DISK_TEXT}, DISK),
        ({"config": STATIC, "flags": "--eviction-hard=nodefs.available<1%"}, DISK),
        ({"config": STATIC, "flags": "--experimental-allocatable-ignore-eviction"}, {}),
        ({"configz": '{"kubeletconfig": {"maxPods": 1}}'}, {}),
        ({"configz": f'{{"kubeletconfig": {DISK_TEXT}}}'}, DISK),
    ],
)
def test_default_eviction_thresholds_come_with_the_file_alone(read, files, thresholds):
    assert read(files).eviction_hard == thresholds


def test_the_configuration_is_picked_out_of_kubeadms_input(read):
    assert read({"kubeadm.yaml": f"kind: ClusterConfiguration\n---\n{STATIC}"}).cpu_policy == "static"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (KUBECONFIG, "config: is not a KubeletConfiguration"),
        (KUBECONFIG.replace("kind: Config\n", ""), "config: is not a KubeletConfiguration"),
        ("-----BEGIN KEY-----\ns3cret\n", "config: is not a KubeletConfiguration"),
        ("TOKEN=s3cret\n", "config: is not a KubeletConfiguration"),
        ("token: s3cret: x", "config, line 1, column 14: is neither YAML nor JSON"),
        ("", "config: is empty"),
        pytest.param("--v=1 " * 200_000, "config: is larger than the limit of 1 MiB", id="huge"),
        ("reservedSystemCPUs: 3-1", "config, reservedSystemCPUs: '3-1' is not a list of ids"),
        ("kubeReserved: {memory: 1GB}", 'config, kubeReserved.memory: "1GB" is not a quantity'),
        ("maxPods: many", "config, maxPods: must be a whole number"),
        ("featureGates: {A: maybe}", "config, featureGates.A: must be true or false"),
        ("--kube-reserved=cpu", 'config, --kube-reserved: "cpu" has no value; write NAME=VALUE'),
        ('KUBELET_ARGS="--token=s3cret', "config: a quote is never closed"),
    ],
)
def test_a_wrong_file_is_refused_without_being_echoed(read, text, message):
    with pytest.raises(InputError) as caught:
        read({"config": text})
    assert message in str(caught.value)
    assert "s3cret" not in str(caught.value)


def test_the_example_policy_is_static():
    assert read_kubelet_settings([needs.REPOSITORY / "examples/policy.yaml"]).cpu_policy == "static"


def test_settings_survive_being_written_as_a_configuration():
    assert parse_kubelet_settings(as_configuration(EVERYTHING)) == EVERYTHING
