import json

import pytest

from numaward.diagnosis.diagnose import diagnose
from numaward.host.archive import open_root
from numaward.host.root import MemoryRoot
from numaward.model.errors import InputError
from numaward.model.findings import Severity
from numaward.model.idset import IdSet
from numaward.model.observation import MemoryUse
from numaward.model.thresholds import Thresholds
from numaward.nodes.local import RootNode
from tests.support.needs import shared
from tests.support.nodes import CAPTURES, POD, UID, Node, container_id, window_between, window_of

CPU_CHECKPOINT = "var/lib/kubelet/cpu_manager_state"
API, CACHE = ("limit-too-low", "server"), ("remote-memory", "cache")


@pytest.mark.parametrize(
    ("name", "required", "allowed"),
    [
        ("v2-systemd", {API, CACHE}, set()),
        ("v1-cgroupfs", {API, CACHE}, {("core-shared", "cache")}),
        ("v2-cgroupfs", {API}, {("spread-across-numa", "ledger")}),
    ],
)
def test_captured_nodes_show_their_faults_and_no_others(name, required, allowed):
    window = window_between(*(open_root(shared(f"nodes/{name}-{moment}.tar.xz")) for moment in ("t0", "t1")))
    findings = diagnose(window, Thresholds()).findings
    grave = {(each.rule, each.subject.container) for each in findings if each.severity is not Severity.INFO}
    assert required <= grave <= required | allowed
    containers = {each.name: each.cgroup.path for pod in window.after.sample.pods for each in pod.containers}
    assert window.threads.keys() >= set(containers.values())
    assert window.threads[containers["server"]].busy_threads == 4


def root_at(uptime, name, boot_id=None, btime=1000, release="6.1.0"):
    files = {"uptime": f"{uptime} 0", "stat": f"btime {btime}\n", "sys/kernel/osrelease": release}
    files |= {"sys/kernel/random/boot_id": boot_id} if boot_id else {}
    node = Node()
    return MemoryRoot(node.files | {f"proc/{path}": text for path, text in files.items()}, node.links, name=name)


@pytest.mark.parametrize("later", [{"boot_id": "b"}, {"btime": 9000}, {"release": "6.12.0"}])
def test_roots_from_different_boots_are_refused(later):
    with pytest.raises(InputError, match="t0 and t1: they are from different boots"):
        window_between(root_at(10, "t0", "a"), root_at(20, "t1", **later))


def test_a_clock_that_was_set_is_no_new_boot():
    window = window_between(root_at(10, "t0", "a"), root_at(20, "t1", "a", btime=9000))
    assert (window.before.sample.uptime_seconds, window.after.kernel_release) == (10, "6.1.0")


def test_roots_in_the_wrong_order_are_refused():
    with pytest.raises(InputError, match=r"the first is 10\.0 s later than the second; swap them"):
        window_between(root_at(20, "t1"), root_at(10, "t0"))


def test_a_copy_has_one_sample_and_the_kubelets_assignments():
    window = RootNode(open_root(CAPTURES / "v2-systemd-t1.tar.xz")).window(10, wait=pytest.fail)
    placement = window.after.placement
    assert window.before is None
    assert placement.assignments["search", "index-cache", "cache"].cpus == IdSet([1])
    assert (placement.topology_policy, placement.source) == ("single-numa-node", f"/{CPU_CHECKPOINT}")


@pytest.mark.parametrize("file", [None, CPU_CHECKPOINT, "var/lib/kubelet/config.yaml"])
def test_a_kubelet_that_tells_nothing_usable_leaves_assignments_unknown(file):
    node = Node()
    node.container()
    node.files |= {file: "{cut"} if file else {}
    observation = window_of(node.root()).after
    assert (observation.placement.assignments, observation.placement.static_cpus) == (None, None)
    assert len(observation.sample.pods) == 1


def test_a_device_without_a_node_is_found_by_its_address():
    node, address = Node(), "0000:3b:00.0"
    node.container()
    card = {"class": "0x030200", "vendor": "0x10de", "numa_node": "1"}
    node.files |= {f"sys/bus/pci/devices/{address}/{name}": text for name, text in card.items()}
    entry = {"PodUID": UID, "ContainerName": "app", "ResourceName": "a.io/gpu", "DeviceIDs": {"-1": [address]}}
    node.files["var/lib/kubelet/device-plugins/kubelet_internal_checkpoint"] = json.dumps(
        {"Data": {"PodDeviceEntries": [entry], "RegisteredDevices": {}}, "Checksum": 1}
    )
    node.files[CPU_CHECKPOINT] = '{"policyName":"none","defaultCpuSet":"","checksum":1}'
    placement = window_of(node.root()).after.placement
    assert [device.numa_nodes for device in placement.assignments["shop", "web", "app"].devices] == [IdSet([1])]
    assert placement.devices_known


@pytest.mark.parametrize(
    ("version", "files"),
    [
        (2, {"memory.current": "5", "memory.max": "max", "memory.events": "oom 9\noom_kill 2\n"}),
        (
            1,
            {
                "memory.usage_in_bytes": "5",
                "memory.limit_in_bytes": str(2**63 - 4096),
                "memory.oom_control": "oom_kill_disable 0\noom_kill 2\n",
            },
        ),
    ],
)
def test_oom_kills_are_read_on_both_cgroup_versions(version, files):
    node = Node(version)
    for name, mems in (("app", "0"), ("free", "0-1")):
        path = node.container(name)
        for file, text in (
            files | {"cpuset.mems.effective" if version == 2 else "cpuset.effective_mems": mems}
        ).items():
            node.write(path, file, text)
    assert window_of(node.root()).after.memory[f"{POD}/{container_id('app')}"] == MemoryUse(5, oom_kills=2)
