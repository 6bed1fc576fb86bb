"""Finding and naming containers, on made-up nodes."""

import os
import shutil
import subprocess
import sys

import pytest

from numaward.host.topology import read_machine
from numaward.model.pod import PodRef, Qos
from numaward.sampling.sampler import Sampler
from tests.support.nodes import POD, UID, Node, container_id, sample_of, scrape

APP, PAUSE = container_id("app"), container_id("pause")
HASH = "e2fb346c422e81908ca0481c431e32c2"
SLICE = "/kubepods.slice/kubepods-burstable.slice/kubepods-burstable-pod{u_}.slice"
PREFIXED = "/{0}.slice/{0}-kubepods.slice/{0}-kubepods-burstable.slice/{0}-kubepods-burstable-pod{{u_}}.slice"
LAYOUTS = [
    ("/kubepods/burstable/pod{u}", "{}", Qos.BURSTABLE),
    ("/kubepods/besteffort/pod{u}", "{}", Qos.BEST_EFFORT),
    ("/kubepods/pod{u}", "{}", Qos.GUARANTEED),
    ("/kubepods/burstable/pod{u}", "crio-{}", Qos.BURSTABLE),
    ("/kubelet/kubepods/burstable/pod{u}", "{}", Qos.BURSTABLE),
    (f"/docker/{container_id('node')}/kubelet/kubepods/pod{{u}}", "{}", Qos.GUARANTEED),
    (SLICE, "cri-containerd-{}.scope", Qos.BURSTABLE),
    (SLICE, "docker-{}.scope", Qos.BURSTABLE),
    (SLICE, "crio-{}.scope", Qos.BURSTABLE),
    (SLICE.replace("burstable", "besteffort"), "cri-containerd-{}.scope", Qos.BEST_EFFORT),
    ("/kubepods.slice/kubepods-pod{u_}.slice", "cri-containerd-{}.scope", Qos.GUARANTEED),
    (PREFIXED.format("kubelet"), "cri-containerd-{}.scope", Qos.BURSTABLE),
    (PREFIXED.format("pods"), "cri-containerd-{}.scope", Qos.BURSTABLE),
]


@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.parametrize("uid", [UID, HASH], ids=["api", "static"])
@pytest.mark.parametrize(("pod_path", "child", "qos"), LAYOUTS)
def test_every_layout(pod_path, child, qos, uid, version):
    node = Node(version)
    pod_path = node.cgroup(pod_path.format(u=uid, u_=uid.replace("-", "_")), quota=70000, throttled=3)
    path = node.cgroup(f"{pod_path}/{child.format(APP)}", seconds=5, quota=50000, throttled=7)
    node.cgroup(f"{path}/kubepods/pod1234", quota=1000)  # a container's own cgroups are its own business
    node.cgroup(f"{pod_path}/{child.format(PAUSE)}", quota=1000)
    node.link(APP, uid=uid)
    sample = sample_of(node.root())
    (pod,) = sample.pods
    (app,) = pod.containers
    assert (pod.ref, pod.qos, pod.cgroup.throttling.throttled_periods) == (PodRef("shop", "web", uid), qos, 3)
    assert (app.name, app.id, app.cgroup.path, app.under_pod) == ("app", APP, path, True)
    assert (app.cgroup.usage_ns, app.cgroup.quota.cores, app.cgroup.throttling.throttled_ns) == (5e9, 0.5, 7e7)
    assert (sample.limited_groups, sample.unnamed_pods, sample.unreadable) == ((), 0, ())


@pytest.mark.parametrize("has_slice", [True, False])
def test_a_static_pods_container_outside_the_pod_tree(has_slice):
    node = Node(1)
    name = f"kubepods-burstable-pod{HASH}.slice:cri-containerd"
    node.cgroup(f"/system.slice/containerd.service/{name}:{APP}", quota=50000, throttled=4)
    node.cgroup(f"/system.slice/containerd.service/{name}:{PAUSE}")
    if has_slice:
        node.cgroup(SLICE.format(u_=HASH), seconds=0, quota=50000)
    node.link(APP, uid=HASH)
    (pod,) = sample_of(node.root()).pods
    assert (pod.ref.name, pod.qos, [c.under_pod for c in pod.containers]) == ("web", Qos.BURSTABLE, [False])
    found = scrape(node.root())
    assert found.by("pod", "container_cpu_throttled_periods_total") == {"web": 4}
    assert not found.select("pod_cpu_usage_seconds_total") + found.select("cgroup_cpu_limit_cores")


def test_crio_with_crun_has_one_container():
    node = Node()
    pod = node.cgroup(SLICE.format(u_=UID.replace("-", "_")))
    node.cgroup(f"{pod}/crio-{APP}.scope", seconds=6, processes="")
    node.cgroup(f"{pod}/crio-{APP}.scope/container", seconds=6, quota=50000, throttled=40)
    node.cgroup(f"{pod}/crio-conmon-{APP}.scope", seconds=2)
    node.cgroup(f"{pod}/crio-{PAUSE}", seconds=0, processes="")
    node.link(APP)
    found = scrape(node.root())
    assert found.by("container", "container_cpu_throttled_periods_total") == {"app": 40}
    assert found.by("container", "container_cpu_usage_seconds_total") == {"app": 6}
    assert found.by("container", "container_cpu_limit_cores") == {"app": 0.5}
    assert not found.select("cgroup_cpu_limit_cores") + found.select("pod_sandboxed")


@pytest.mark.parametrize("runtime", ["gvisor", "kata"])
def test_a_sandboxed_pod_has_only_pod_figures(runtime):
    node = Node()
    node.cgroup(POD, seconds=30, quota=50000, throttled=200)
    node.link(APP)
    if runtime == "gvisor":
        node.container(seconds=0, processes="")
    else:
        node.cgroup(f"{POD}/kata_{PAUSE}", seconds=30)
    found = scrape(node.root())
    assert found.by("pod", "pod_cpu_throttled_periods_total") == {"web": 200}
    assert found.by("pod", "pod_sandboxed") == {"web": 1}
    assert not [sample for sample in found.samples if "container" in sample.labels]
    (pod,) = sample_of(node.root()).pods
    assert [*pod.without_cgroup, *(c.name for c in pod.containers if not c.measurable)] == ["app"]


def test_processes_hidden_by_a_pid_namespace_do_not_make_a_sandbox():
    node = Node(1)
    node.container(seconds=3, processes="")
    assert scrape(node.root()).value("container_cpu_usage_seconds_total") == 3


@pytest.mark.parametrize("ids", [(APP, PAUSE), (PAUSE, APP)])
def test_of_a_restarted_container_the_newer_is_exported(ids):
    node = Node()
    for id, restarts in zip(ids, (9, 10), strict=True):
        node.cgroup(f"{POD}/{id}", seconds=restarts, quota=1000)
        node.link(id, restarts=restarts)
    found = scrape(node.root())
    assert found.value("container_cpu_usage_seconds_total") == 10
    assert not found.select("cgroup_cpu_limit_cores")


@pytest.mark.parametrize("uids", [("aa", "bb"), ("bb", "aa")])
def test_of_a_recreated_pod_the_newer_is_exported(uids, tmp_path):
    node, links = Node(), []
    for uid, seconds in zip(uids, (900, 2), strict=True):
        node.cgroup(f"{node.cgroup(f'/kubepods/pod{uid}', seconds)}/{container_id(uid)}", seconds)
        links.append(node.link(container_id(uid), uid=uid))
    assert scrape(node.root()).value("container_cpu_usage_seconds_total") == 2  # without times, the less used

    root = node.root(tmp_path)
    os.utime(tmp_path / links[1], (1000, 1000), follow_symlinks=False)
    found = scrape(root)
    assert found.value("container_cpu_usage_seconds_total") == found.value("pod_cpu_usage_seconds_total") == 900


@pytest.mark.parametrize(("length", "named"), [(200, True), (238, True), (253, False)])
def test_a_long_name_cuts_the_id_in_the_link(length, named):
    node = Node()
    node.cgroup(f"{POD}/{PAUSE}")
    path = node.cgroup(f"{POD}/{APP}", quota=50000)
    node.link(APP, pod="p" * length)
    sample = sample_of(node.root())
    assert sample.pods[0].ref.name == "p" * length
    assert [container.id for container in sample.pods[0].containers] == ([APP] if named else [])
    assert [group.path for group in sample.limited_groups] == ([] if named else [path])


def test_without_log_links_limited_cgroups_go_by_their_paths():
    node = Node()
    node.cgroup(POD, quota=60000)
    node.cgroup(f"{POD}/{APP}", quota=50000)
    node.cgroup(f"{POD}/{PAUSE}")
    found = scrape(node.root())
    assert found.by("cgroup", "cgroup_cpu_limit_cores") == {POD: 0.6, f"{POD}/{APP}": 0.5}
    assert found.value("unnamed_pods") == 1
    assert not [sample for sample in found.samples if "pod" in sample.labels]


@pytest.mark.parametrize("version", [1, 2])
def test_outside_kubernetes_each_cgroup_with_a_limit_is_exported(version):
    node = Node(version)
    limited = ["/system.slice/db.service", f"/docker/{APP}", "/podman", "/user.slice/pod1", "/a" * 200]
    for path in ["", *limited]:
        node.cgroup(path, quota=25000, throttled=6)
    node.cgroup("/system.slice/ssh.service")
    assert scrape(node.root()).by("cgroup", "cgroup_cpu_throttled_periods_total") == dict.fromkeys(["/", *limited], 6)


def test_a_container_that_goes_leaves_the_sample_although_its_link_stays(tmp_path):
    node = Node()
    node.container("app")
    sidecar = node.container("sidecar")
    root = node.root(tmp_path)
    sampler, machine = Sampler(root), read_machine(root)
    assert [c.name for c in sampler.sample(machine).pods[0].containers] == ["app", "sidecar"]
    shutil.rmtree(f"{tmp_path}/sys/fs/cgroup{sidecar}")
    (pod,) = sampler.sample(machine).pods
    assert ([c.name for c in pod.containers], pod.without_cgroup) == (["app"], ("sidecar",))


def test_commands_can_sample_without_loading_the_daemons_libraries():
    code = "import sys, numaward.sampling.sampler; print(*{'grpc', 'prometheus_client', 'psutil'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == ""


def test_without_log_links_a_quota_on_cruns_child_is_exported_once():
    node = Node()
    scope = node.cgroup(f"{POD}/crio-{APP}")
    node.cgroup(f"{scope}/container", quota=50000, throttled=40)
    assert scrape(node.root()).by("cgroup", "cgroup_cpu_throttled_periods_total") == {scope: 40}


@pytest.mark.parametrize("scope_stat", [None, "usage_usec 0\nnr_periods 0\nnr_throttled 0\n"])
def test_cruns_child_stands_in_for_what_its_scope_does_not_tell(scope_stat):
    node = Node()
    scope = f"{POD}/crio-{APP}.scope"
    node.write(scope, "cgroup.procs", "")
    if scope_stat:
        node.write(scope, "cpu.stat", scope_stat)
    child = node.cgroup(f"{scope}/container", seconds=6, quota=50000, throttled=40)
    node.write(child, "memory.numa_stat", "anon N0=4096\n")
    node.link(APP)
    found = scrape(node.root())
    assert found.value("container_cpu_throttled_periods_total") == 40
    assert found.value("container_cpu_usage_seconds_total") == 6
    assert found.value("container_memory_numa_bytes") == 4096
    assert not found.select("pod_sandboxed")


def test_a_copy_of_a_v2_tree_needs_no_list_of_controllers():
    node = Node()
    node.files = {path: text for path, text in node.files.items() if not path.startswith("sys/fs/cgroup")}
    node.container(throttled=4)
    assert scrape(node.root()).value("container_cpu_throttled_periods_total") == 4


def test_a_v1_tree_without_the_cpu_controller_is_not_taken_for_v2():
    node = Node(1)
    node.files = {path: text for path, text in node.files.items() if not path.startswith("sys/fs/cgroup")}
    node.write(f"{POD}/{APP}", "memory.numa_stat", "anon=1 N0=1\n")
    assert sample_of(node.root()).mounts is None
