"""Enforcement on a real runtime, judged by the cgroup files. The tests are steps, and run in this order.

It needs a kubelet with the CPU policy `none`, NRI, cgroup v2, and at least 8 CPUs with 3 or more on each NUMA node.
"""

import json
import re
import time
from collections import Counter
from dataclasses import dataclass

import pytest

from numaward.model.idset import IdSet
from tests.e2e import workloads
from tests.e2e.cluster import PATIENCE_SECONDS, Cluster, eventually
from tests.e2e.release import NAMESPACE, Release, status_of
from tests.e2e.workloads import create, pod, settled

ROUNDS = ("nothing", "kill the agent", "restart the runtime", "kill the agent", "restart the runtime")
_BLAMES_THE_AGENT = re.compile(r"\bnri\b|cpuset|align|OOMKilled", re.I)
_FILES = ("cpuset.cpus.effective", "cpuset.mems.effective", "cpu.max")
_READ_CGROUPS = "grep -rs . /sys/fs/cgroup/kubepods*" + "".join(f" --include={name}" for name in _FILES) + " || true"


def guaranteed(name, cpus, init=None):
    manifest = pod(name, cpu=str(cpus), memory="64Mi")
    if init:
        (container,) = pod(name, ["true"], cpu=str(init), memory="64Mi")["spec"]["containers"]
        manifest["spec"]["initContainers"] = [container | {"name": "init"}]
    return manifest


RESIDENTS = guaranteed("db", 2), pod("web")


@dataclass(frozen=True)
class Running:
    name: str
    wanted_cpus: int
    cpus: IdSet
    mems: IdSet
    quota: str


class Node:
    def __init__(self, cluster):
        self.cluster = cluster
        self.numa_cpus = list(map(IdSet.parse, cluster.on_node("cat /sys/devices/system/node/node*/cpulist").split()))
        self.cpus = IdSet.union(self.numa_cpus)

    def running(self):
        """By pod name, the first container of every pod that runs: the agent's own too."""
        pods = self.cluster.get("pods", "--all-namespaces")["items"]
        lines = self.cluster.on_node(_READ_CGROUPS)
        values = {match[:2]: match[2] for match in re.findall(r"([0-9a-f]{64})[^/]*/([a-z.]+):(.*)", lines)}
        found = {}
        for each in pods:
            id = each["status"].get("containerStatuses", [{}])[0].get("containerID", "").rpartition("/")[2]
            if all((id, name) in values for name in _FILES):
                cpus, mems, quota = (values[id, name] for name in _FILES)
                limit = each["spec"]["containers"][0]["resources"].get("limits", {}).get("cpu", "")
                willing = "numaward/pin" not in each["metadata"].get("annotations", {})
                wanted_cpus = (
                    int(limit) if willing and each["status"]["qosClass"] == "Guaranteed" and limit.isdigit() else 0
                )
                name = each["metadata"]["name"]
                found[name] = Running(name, wanted_cpus, IdSet.parse(cpus), IdSet.parse(mems), quota.split()[0])
        return found

    def faults(self, running, ledger):
        pinned = [each for each in running.values() if each.wanted_cpus]
        pool = self.cpus - IdSet.union(each.cpus for each in pinned)
        for each in running.values():
            if each.wanted_cpus and (len(each.cpus) != each.wanted_cpus or each.quota != "max"):
                yield f"not pinned: {each}"
            elif each.wanted_cpus and not any(each.cpus <= cpus for cpus in self.numa_cpus):
                yield f"not on one NUMA node: {each}"
            elif not each.wanted_cpus and each.cpus != pool:
                yield f"not in the pool {pool}: {each}"
        if twice := [cpu for cpu, count in Counter(cpu for each in pinned for cpu in each.cpus).items() if count > 1]:
            yield f"held twice: {twice}"
        if ledger != {each.name: each.cpus for each in pinned}:
            yield f"the ledger has {ledger}"

    def in_order(self, release, *manifests):
        """Waits until these pods run, and cgroups and ledger are all as they should be."""
        for manifest in manifests:
            assert settled(self.cluster, manifest)["status"]["phase"] == "Running"
        deadline = time.monotonic() + PATIENCE_SECONDS
        while True:
            ledger, running = ledger_of(release), self.running()
            faults = [*self.faults(running, ledger), *({name_of(each) for each in manifests} - running.keys())]
            print(time.strftime("%X"), faults or {name: str(each.cpus) for name, each in running.items()})
            if not faults:
                return running
            assert time.monotonic() < deadline, (faults, release.numaward("allocations"))
            time.sleep(2)


def name_of(manifest):
    return manifest["metadata"]["name"]


def ledger_of(release):
    release.agent()
    return {
        each["name"]: IdSet.union(IdSet.parse(container["cpus"]) for container in each["containers"].values())
        for each in release.numaward("allocations")["allocations"]
    }


def restarts(cluster):
    """By pod and container, why each that was restarted had ended."""
    return {
        (name_of(each), status["name"]): status["lastState"].get("terminated", {})
        for each in cluster.get("pods", "-n", workloads.NAMESPACE)["items"]
        for status in each["status"].get("initContainerStatuses", []) + each["status"].get("containerStatuses", [])
        if status["restartCount"]
    }


def delete(cluster, manifests):
    if manifests:
        cluster.kubectl("delete", "pod", "-n", workloads.NAMESPACE, *map(name_of, manifests))


@pytest.fixture(scope="module")
def cluster():
    cluster = Cluster()
    configz = json.loads(cluster.kubectl("get", "--raw", f"/api/v1/nodes/{cluster.node_name}/proxy/configz"))
    if configz["kubeletconfig"]["cpuManagerPolicy"] != "none":
        pytest.skip("the kubelet pins CPUs itself")
    if cluster.on_node("ls /run/nri/nri.sock /sys/fs/cgroup/cgroup.controllers 2>/dev/null | wc -l").strip() != "2":
        pytest.skip("the node lacks NRI or cgroup v2")
    with workloads.namespaces(cluster):
        yield cluster


@pytest.fixture(scope="module")
def node(cluster):
    return Node(cluster)


@pytest.fixture(scope="module")
def release(cluster):
    release = Release(cluster)
    release.helm("install", values={"enforcement": {"mode": "nri", "bindMemory": True}})
    eventually(lambda: "\nnumaward_enforcement_connected 1" in release.metrics(), "the agent to connect")
    return release


def test_the_daemonset_pins_a_pod_as_it_is_created(cluster, node, release):
    create(cluster, *RESIDENTS)
    running = node.in_order(release, *RESIDENTS)
    (numa_node,) = running["db"].mems  # memory is bound only at creation
    assert running["db"].cpus <= node.numa_cpus[numa_node]
    assert len(running["web"].mems) == len(node.numa_cpus)


def test_a_resize_moves_the_pin_and_a_pod_can_opt_out(cluster, node, release):
    growing, unwilling = guaranteed("growing", 1), guaranteed("unwilling", 1)
    unwilling["metadata"]["annotations"] = {"numaward/pin": "false"}
    create(cluster, growing, unwilling)
    assert node.in_order(release, growing, unwilling)["unwilling"].quota == "100000"

    resources = {"requests": {"cpu": "2"}, "limits": {"cpu": "2"}}
    patch = json.dumps({"spec": {"containers": [{"name": "app", "resources": resources}]}})
    cluster.kubectl("patch", "pod", "-n", workloads.NAMESPACE, "growing", "--subresource=resize", "--patch", patch)
    assert len(node.in_order(release, growing)["growing"].cpus) == 2
    assert not restarts(cluster)
    delete(cluster, [growing, unwilling])


def test_a_churn_holds_no_cpu_twice_leaks_none_and_fails_no_pod(cluster, node, release):
    resident, batch, restarted = node.running()["db"], [], {}
    for number, disturbance in enumerate(ROUNDS):
        leaving, agent = batch, release.agent()
        batch = [guaranteed(f"pinned-{number}-{n}", 1, init=1 if n == 0 else None) for n in range(3)]
        batch += [pod(f"shared-{number}-{n}") for n in range(3)]
        delete(cluster, leaving[:3])  # first, or the kubelet would refuse the next for lack of CPU
        create(cluster, *batch)
        if leaving:
            cluster.kubectl("delete", "pod", "--wait=false", "-n", workloads.NAMESPACE, *map(name_of, leaving[3:]))
        eventually(lambda batch=batch: node.running().keys() & set(map(name_of, batch)), "one of the pods to start")
        print("round", number, disturbance)
        if disturbance == "kill the agent":
            container = status_of(agent)["containerID"].rpartition("/")[2]
            cluster.on_node(f"echo 1 > \"$(find /sys/fs/cgroup -path '*{container}*/cgroup.kill' | head -n 1)\"")
            release.agent(other_than=agent)
        elif disturbance == "restart the runtime":
            cluster.on_node("systemctl restart containerd")
        assert node.in_order(release, *RESIDENTS, *batch)["db"] == resident
        fresh = {container: end for container, end in restarts(cluster).items() if container not in restarted}
        restarted |= fresh
        print("restarted:", fresh)
        # A runtime that stops fails the starts that it was making, with or without a plugin.
        assert not fresh or disturbance == "restart the runtime"
        assert not _BLAMES_THE_AGENT.search(json.dumps(list(fresh.values())))
    assert not {name for name, _ in restarted} & set(map(name_of, RESIDENTS))
    delete(cluster, batch)
    assert node.in_order(release, *RESIDENTS)["db"] == resident

    events = cluster.get("events", "-n", workloads.NAMESPACE, "--field-selector", "type=Warning")["items"]
    print("warnings:", *sorted({f"{each['reason']}: {each['message'][:200]}" for each in events}), sep="\n")
    assert not [each["message"] for each in events if _BLAMES_THE_AGENT.search(each["message"])]
    eventually(lambda: "\nnumaward_enforcement_drifted_containers 0" in release.metrics(), "a look at the cgroups")
    print(
        *re.findall(r"^numaward_enforcement_call_duration_seconds_(?:sum|count).*", release.metrics(), re.M), sep="\n"
    )


def test_one_upgrade_hands_all_cpus_back(cluster, node, release):
    release.helm("upgrade", values={"enforcement": {"mode": "undo"}})
    cluster.kubectl("-n", NAMESPACE, "rollout", "status", "daemonset/numaward")
    running = node.running()  # at once: ready must mean done
    assert {(each.cpus, len(each.mems)) for each in running.values()} == {(node.cpus, len(node.numa_cpus))}
    assert (running["db"].quota, running["web"].quota) == ("200000", "max")
    assert ledger_of(release) == {}
