"""Dry runs through real agents, each checked against what the live kubelet then does.

The pods are sized for two NUMA nodes of 4 CPUs and 2 GiB, with CPU 0 reserved, `single-numa-node` and `Static`
memory. They name their node, so it is the kubelet that refuses them.
"""

import json
from collections import Counter

import pytest

from numaward.model.idset import IdSet
from tests.e2e.agents import ROOTS, agents_on
from tests.e2e.cluster import IMAGE, Cluster, eventually

NAMESPACE = "numaward-test"
RESTART = "restart"


def container(name, cpu, memory="64Mi", side="limits", seconds=86400, **more):
    command = ["busybox", "sleep", str(seconds)]
    return {
        "name": name,
        "image": IMAGE,
        "command": command,
        "resources": {side: {"cpu": cpu, "memory": memory}},
    } | more


def pod(name, cpu, memory="64Mi", *, side="limits", first=(), beside=()):
    spec = {"initContainers": first, "containers": [container("app", cpu, memory, side), *beside]}
    return {"apiVersion": "v1", "kind": "Pod", "metadata": {"namespace": NAMESPACE, "name": name}, "spec": spec}


def waiting(manifest):
    """It is admitted and holds its share, but waits for a volume, which spares a slow node a start and a stop."""
    return manifest | {"spec": manifest["spec"] | {"volumes": [{"name": "absent", "configMap": {"name": "absent"}}]}}


def init(cpu, memory="64Mi"):
    return container("init", cpu, memory, seconds=0)


# A pod to add, a list of pods to delete, or a restart of the kubelet.
STEPS = [
    pod("shared", "100m", side="requests"),
    waiting(pod("pair", "2")),
    pod("wide-init", "1", first=[init("4", "256Mi")]),
    pod("behind-init", "2"),
    waiting(pod("last-cpu", "1")),
    pod("none-left", "1"),
    ["wide-init"],
    waiting(pod("three", "3")),
    pod("one-short", "2"),
    pod("burst", "4", side="requests"),
    pod("too-wide", "5"),
    ["pair", "last-cpu"],
    pod("half-placed", "2", beside=[container("second", "2")]),
    waiting(pod("pair", "1", "1400Mi")),  # a name that has been used
    pod("only-init-pinned", "900m", first=[init("2", "200Mi")]),
    RESTART,
    pod("after-restart", "1"),
    pod("full-again", "1"),
    ["three", "pair"],
    pod("two-nodes-of-memory", "1", "2500Mi"),
    pod("sidecar", "1", first=[container("proxy", "1", restartPolicy="Always"), init("1")]),
    pod("greedy", "100m", "8Gi", side="requests"),
    waiting(pod("fraction", "900m", "1200Mi")),
    waiting(pod("memory-decides", "1", "900Mi")),
    waiting(pod("what-is-left", "2")),
]


@pytest.fixture
def cluster():
    cluster = Cluster()
    cluster.kubectl("create", "namespace", NAMESPACE)
    try:
        cluster.kubectl("wait", "-n", NAMESPACE, "--for=create", "serviceaccount/default")
        yield cluster
    finally:
        cluster.kubectl("delete", "namespace", NAMESPACE)


@pytest.fixture
def agents(cluster, tmp_path):
    with agents_on(cluster, tmp_path) as agents:
        yield agents


def test_dry_runs_predict_the_live_kubelet(cluster, agents):
    assert agents.kubelet_version == cluster.kubelet_version

    verdicts, right, doubtful, faults = Counter(), Counter(), Counter(), []
    for step in STEPS:
        if step == RESTART:
            restart_kubelet(cluster)
        elif isinstance(step, list):
            cluster.kubectl("delete", "pod", "-n", NAMESPACE, *step)
        else:
            running = [each for each in cluster.get("pods", "-A")["items"] if each["status"]["phase"] != "Failed"]
            decisions = agents.dry_runs(step, running)
            reason, placed = outcome = create(cluster, step)
            verdicts[reason or "admitted"] += 1
            print(f"{step['metadata']['name']}: {reason or placed}", flush=True)
            for agent, decision in decisions.items():
                containers = {name: (each["cpus"], each["mems"]) for name, each in decision["containers"].items()}
                if reason is None:  # an init container's memory has left the books by now
                    containers |= {"init": (containers["init"][0], None)} if "init" in containers else {}
                matches, unchecked = (decision["reason"], containers) == outcome, decision["unchecked"]
                right[agent] += matches
                doubtful[agent] += bool(unchecked)
                if not matches or unchecked:
                    print(f"  {agent}: {'right' if matches else (decision['reason'], containers)}, {unchecked}")
                # With the checkpoints it must be right. Without them it must be right, or say that it may not be.
                if not matches and (agent == "whole" or not unchecked):
                    faults.append((step["metadata"]["name"], agent, decision, outcome))

    print(dict(verdicts), *(f"{name}: {right[name]} right, {doubtful[name]} with doubts" for name in ROOTS), sep="\n")
    assert not faults
    assert verdicts.total() >= 20
    assert {"admitted", "TopologyAffinityError", "OutOfcpu", "OutOfmemory"} <= verdicts.keys()


def create(cluster, manifest):
    """The kubelet's reason for refusing, or None with each container's exclusive CPUs and memory nodes."""
    bound = manifest | {"spec": manifest["spec"] | {"nodeName": cluster.node_name, "terminationGracePeriodSeconds": 1}}
    cluster.kubectl("create", "-f-", stdin=json.dumps(bound).encode())
    name = manifest["metadata"]["name"]

    def settled():
        """Init containers give their memory back only when the pod runs. Other pods may go on starting."""
        found = cluster.get("pod", "-n", NAMESPACE, name)
        admitted = "containerStatuses" in found["status"] and not manifest["spec"]["initContainers"]
        return found if admitted or found["status"]["phase"] in ("Running", "Failed") else None

    found = eventually(settled, f"the verdict on {name}")
    if found["status"]["phase"] == "Failed":
        return found["status"]["reason"], {}
    books = cluster.on_node("cd /var/lib/kubelet; cat cpu_manager_state; echo; cat memory_manager_state").splitlines()
    cpus, memory = (json.loads(line).get("entries", {}).get(found["metadata"]["uid"], {}) for line in books)
    mems = {name: str(IdSet(blocks[0]["numaAffinity"])) for name, blocks in memory.items()}
    names = [each["name"] for each in (*manifest["spec"]["initContainers"], *manifest["spec"]["containers"])]
    return None, {name: (cpus.get(name), mems.get(name)) for name in names}


def restart_kubelet(cluster):
    """Returns once the new kubelet has started a pod, and so has taken the others back. The agents run on."""
    cluster.on_node("systemctl restart kubelet")

    cluster.kubectl("run", "-n", NAMESPACE, "restarted", "--image", IMAGE, "--command", "--", "busybox", "sleep", "1d")
    cluster.kubectl("wait", "-n", NAMESPACE, "--for=condition=Ready", "pods/restarted", "--timeout=10m")
