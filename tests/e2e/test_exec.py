"""`numaward exec` on a kernel with several NUMA nodes. One pod holds both the agent and the command."""

import json

import pytest

from numaward.model.idset import IdSet
from tests.e2e import workloads
from tests.e2e.cluster import Cluster, eventually
from tests.e2e.workloads import create, pod

# It moves to another node's CPUs first, so only the memory policy can keep its pages where they were assigned.
_TOUCH = r"""
import json, mmap, os, re
given = os.sched_getaffinity(0)
os.sched_setaffinity(0, {0})
held = mmap.mmap(-1, 32 << 20, mmap.MAP_PRIVATE)
held.write(b"x" * len(held))
line = max(open("/proc/self/numa_maps"), key=lambda line: sum(map(int, re.findall(r" anon=(\d+)", line))))
pages = {node: int(count) for node, count in re.findall(r" N(\d+)=(\d+)", line)}
print(json.dumps({"cpus": sorted(given), "policy": line.split()[1], "pages": pages}))
"""
_SCRIPT = """
export NUMAWARD_SOCKET=/tmp/run/agent.sock
mkfifo /tmp/greeting
numaward serve --owner agent --state-dir /tmp/state > /tmp/greeting &
exec 3< /tmp/greeting; read -r line <&3
numaward exec --cpus "$1" -- python3 -c "$2" && numaward exec --cpus "$1" --bind-memory -- python3 -c "$2"
"""


@pytest.fixture
def cluster():
    cluster = Cluster()
    cluster.kubectl("create", "namespace", workloads.NAMESPACE)
    try:
        cluster.kubectl("wait", "-n", workloads.NAMESPACE, "--for=create", "serviceaccount/default")
        yield cluster
    finally:
        cluster.kubectl("delete", "namespace", workloads.NAMESPACE)


def test_memory_lands_on_the_node_of_the_assigned_cpus(cluster):
    nodes = list(map(IdSet.parse, cluster.on_node("cat /sys/devices/system/node/node*/cpulist").split()))
    if len(nodes) != 2:
        pytest.skip("needs two NUMA nodes")
    # A whole node: the first has the reserved CPU, so that is the second.
    manifest = pod("exec", ("sh", "-c", _SCRIPT, "sh", str(len(nodes[1])), _TOUCH))
    manifest["spec"]["restartPolicy"] = "Never"
    manifest["spec"]["securityContext"] = {"seccompProfile": {"type": "Unconfined"}}
    create(cluster, manifest)
    place = "-n", workloads.NAMESPACE, "exec"
    eventually(lambda: cluster.get("pod", *place)["status"]["phase"] in ("Succeeded", "Failed"), "the commands to end")
    log = cluster.kubectl("logs", *place)
    print(log)
    results = [json.loads(line) for line in log.splitlines() if line.startswith("{")]
    assert [each["policy"].partition(":")[0] for each in results] == ["prefer", "bind"]
    for each in results:
        assert IdSet(each["cpus"]) == nodes[1] and list(each["pages"]) == ["1"] and each["pages"]["1"] >= 512
