import pytest

from numaward.kubernetes.kubelet.given import read_given
from numaward.model.idset import IdSet
from numaward.model.quantity import Quantity
from numaward.model.settings import MemoryReservation

HEADER = "apiVersion: kubelet.config.k8s.io/v1beta1\nkind: KubeletConfiguration\n"
ONE, TWO = Quantity.of(1), Quantity.of(2)

# The main file and then each drop-in; a setting and its value; whether something written is ignored.
# Kubelet 1.34.3 logged each of these values for these files.
CASES = [
    (["cpumanagerpolicy: static"], "cpu_policy", "none", True),
    (["cpumanagerpolicy: static", "maxPods: 20"], "cpu_policy", "none", True),
    (["", "cpumanagerpolicy: static"], "cpu_policy", "static", False),
    (["", "CPUManagerPolicy: static"], "cpu_policy", "none", True),
    (["", "cpuManagerPolicy: null", "CPUManagerPolicy: static"], "cpu_policy", "static", False),
    (["", "cpumanagerpolicy: static", "cpuManagerPolicy: none"], "cpu_policy", "static", True),
    (["cpuManagerPolicy: static", "cpumanagerpolicy: null"], "cpu_policy", "static", False),
    (["", "MaxPods: 20"], "max_pods", 110, True),
    (["", "CPUCFSQuota: false"], "cpu_cfs_quota", True, True),
    (["", "cpuCfsQuota: false"], "cpu_cfs_quota", False, False),
    (["", "TopologyManagerPolicy: restricted"], "topology_policy", "none", True),
    (["", "TopologyManagerScope: pod"], "topology_scope", "container", True),
    (["", "MemoryManagerPolicy: Static"], "memory_policy", "None", True),
    (["podsPerCore: 0", "PodsPerCore: 4"], "pods_per_core", 4, False),
    (['reservedSystemCPUs: ""', 'ReservedSystemCPUs: "1"'], "reserved_cpus", IdSet([1]), False),
    (['reservedSystemCPUs: "0"', 'ReservedSystemCPUs: "1"'], "reserved_cpus", IdSet([0]), True),
    (['reservedSystemCPUs: "0"', 'reservedSystemCpus: "1"'], "reserved_cpus", IdSet([1]), True),
    (["", 'reservedCPUs: "1"'], "reserved_cpus", IdSet(), True),
    (['kubeReserved: {cpu: "1"}', 'KubeReserved: {pid: "2"}'], "kube_reserved", {"cpu": ONE, "pid": TWO}, False),
    (['kubeReserved: {cpu: "1"}', 'KubeReserved: {cpu: "2"}'], "kube_reserved", {"cpu": ONE}, True),
    (['kubeReserved: {cpu: "1"}', "kubereserved: {cpu: null}"], "kube_reserved", {"cpu": ONE}, False),
    (["", 'kubeReserved: {CPU: "1"}'], "kube_reserved", {"CPU": ONE}, False),
    (
        ["", "ReservedMemory: [{NUMANode: 1, Limits: {memory: 2}}]"],
        "reserved_memory",
        (MemoryReservation(1, {"memory": TWO}),),
        False,
    ),
]


def read(folder, texts):
    paths = [folder / (f"{number}.conf" if number else "config.yaml") for number in range(len(texts))]
    for path, text in zip(paths, texts, strict=True):
        path.write_text(HEADER + text)
    return read_given(paths).proposal()


@pytest.mark.parametrize(("texts", "setting", "value", "warns"), CASES)
def test_case_counts_as_it_does_for_the_kubelet(tmp_path, texts, setting, value, warns):
    proposal = read(tmp_path, texts)
    assert getattr(proposal.settings, setting) == value
    assert [each.code for each in proposal.warnings] == ["ignored_field"] * warns


def test_a_warning_names_the_value_that_loses_and_the_one_that_wins(tmp_path):
    (warning,) = read(tmp_path, ["", "maxpods: 20", "maxPods: 30"]).warnings
    assert warning.problem.startswith(f"{tmp_path}/2.conf, maxPods loses")
    assert warning.problem.endswith(f"{tmp_path}/1.conf, maxpods")


@pytest.mark.parametrize("line", ['maxpods: "20"', "KubeReserved: {cpu: 1}", 'reservedMemory: [{NumaNode: "0"}]'])
def test_a_wrong_type_under_another_spelling_stops_only_a_drop_in(tmp_path, line):
    assert [each.code for each in read(tmp_path, ["", line]).blockers] == ["wrong_type"]
    assert read(tmp_path, [line]).blockers == ()
