import pytest

from numaward.kubernetes.kubelet.given import read_given

HEADER = "apiVersion: kubelet.config.k8s.io/v1beta1\nkind: KubeletConfiguration\n"


@pytest.fixture
def read(tmp_path):
    def read_text(text):
        (tmp_path / "new.yaml").write_text(text)
        return read_given([tmp_path / "new.yaml"]).proposal()

    return read_text


# Kubelet 1.34.3 refused to load a value of each of these types.
@pytest.mark.parametrize(
    ("line", "way_out"),
    [
        ("cpuManagerPolicyOptions: {full-pcpus-only: true}", 'write it in quotes: "true"'),
        ("cpuManagerPolicyOptions: {full-pcpus-only: yes}", 'write it in quotes: "true"'),
        ("topologyManagerPolicyOptions: {max-allowable-numa-nodes: 16}", 'write it in quotes: "16"'),
        ("kubeReserved: {cpu: 1}", 'write it in quotes: "1"'),
        ("reservedSystemCPUs: 0", 'write it in quotes: "0"'),
        ('maxPods: "20"', "write 20 without quotes"),
        ('featureGates: {A: "true"}', "write true without quotes"),
        ('reservedMemory: [{numaNode: "0"}]', "write 0 without quotes"),
    ],
)
def test_a_value_of_the_wrong_type_is_a_blocker(read, line, way_out):
    (blocker,) = read(HEADER + line).blockers
    assert (blocker.code, blocker.way_out) == ("wrong_type", way_out)
    assert f"new.yaml, {line.split(':')[0]}" in blocker.problem


@pytest.mark.parametrize(
    "text",
    [
        HEADER
        + "reservedSystemCPUs: 0,8\nkubeReserved: {cpu: 500m, pid: null}\nreservedMemory: [{limits: {memory: 1}}]",
        HEADER + "cpuCFSQuotaPeriod: 5ms\ncpuManagerReconcilePeriod: 5s\nevictionSoft: {}\nkubeletCgroups: /k",
        '{"kubeletconfig": {"maxPods": 20, "kubeReserved": {"cpu": "1"}}}',
        "--kube-reserved=cpu=1 --max-pods=20",
    ],
)
def test_what_the_kubelet_loads_raises_no_concern(read, text):
    proposal = read(text)
    assert (proposal.blockers, proposal.warnings) == ((), ())


@pytest.mark.parametrize("key", ["CPUManagerPolicy", "cpuMangerPolicy", "cpu-manager-policy"])
def test_a_slip_in_a_name_is_a_warning(read, key):
    (warning,) = read(f"{HEADER}{key}: static").warnings
    assert (warning.code, warning.way_out) == ("ignored_field", "write cpuManagerPolicy")


def test_an_excerpt_is_judged_with_a_warning(read):
    assert [warning.code for warning in read("maxPods: 20").warnings] == ["missing_header"]


@pytest.mark.parametrize(
    ("text", "value"), [("maxPods: 9", None), ("failCgroupV1: false", False), ("--fail-cgroupv1", True)]
)
def test_the_cgroup_v1_switch_is_read(read, text, value):
    assert read(text).fail_cgroup_v1 is value
