"""The chart, installed on the cluster's one node. Helm finds the cluster through KUBECONFIG."""

import json
import os

from tests.e2e.cluster import eventually
from tests.support.chart import CHART, helm

NAMESPACE = "numaward"
IMAGE = os.environ.get("NUMAWARD_TEST_AGENT_IMAGE", "localhost/numaward:0.1.0")


class Release:
    def __init__(self, cluster):
        # Without it Helm would take whatever cluster is the default, or try localhost:8080.
        assert os.environ.get("KUBECONFIG"), "set KUBECONFIG to the cluster that the tests may disturb"
        self.cluster = cluster

    def helm(self, verb, *arguments, values=None):
        if values is not None:
            repository, _, tag = IMAGE.rpartition(":")
            arguments, values = (CHART, *arguments), values | {"image": {"repository": repository, "tag": tag}}
        done = helm(verb, "--namespace", NAMESPACE, "numaward", *arguments, values=values)
        assert done.returncode == 0, done.stderr

    def pods(self):
        return self.cluster.get("pods", "-n", NAMESPACE, "-l", "app.kubernetes.io/name=numaward")["items"]

    def agent(self, other_than=None):
        """Its pod, once that is ready and has another container than `other_than` had."""

        def ready():
            # A pod whose container has ended is listed until the kubelet has cleaned up after it.
            pods = [each for each in self.pods() if each["status"]["phase"] not in ("Succeeded", "Failed")]
            assert len(pods) <= 1, f"two agents overlap: {[each['status'] for each in pods]}"
            for pod in pods:
                (status,) = pod["status"].get("containerStatuses", [{}])
                fresh = not other_than or status.get("containerID") != status_of(other_than)["containerID"]
                if status.get("ready") and fresh and "deletionTimestamp" not in pod["metadata"]:
                    return pod
            return None

        return eventually(ready, "a ready agent")

    def inside(self, *command, stdin=b""):
        return self.cluster.kubectl("exec", "-i", "-n", NAMESPACE, "daemonset/numaward", "--", *command, stdin=stdin)

    def numaward(self, *arguments, stdin=b""):
        return json.loads(self.inside("numaward", *arguments, "-o", "json", stdin=stdin))

    def metrics(self):
        self.agent()
        scrape = r"exec 3<>/dev/tcp/127.0.0.1/9747; printf 'GET /metrics HTTP/1.0\r\n\r\n' >&3; cat <&3"
        return self.inside("bash", "-c", scrape).partition("\r\n\r\n")[2]

    def writable_mounts(self):
        """Those that can be reached: a cover hides whatever was mounted below it before."""
        reachable = {}
        for line in self.inside("cat", "/proc/self/mountinfo").splitlines():
            point, options = line.split()[4:6]
            reachable = {path: was for path, was in reachable.items() if not path.startswith(f"{point}/")}
            reachable[point] = options.split(",")[0]
        return {point for point, mode in reachable.items() if point.startswith("/host") and mode == "rw"}


def status_of(pod):
    return pod["status"]["containerStatuses"][0]


def cgroup_file(cluster, pod, *names):
    """From the cgroup of its first container, on the node. `names` are what v2 and v1 call the file."""
    container = status_of(pod)["containerID"].rpartition("/")[2]
    wanted = " -o ".join(f"-path '*{container}*/{name}'" for name in names)
    return cluster.on_node(f'cat "$(find /sys/fs/cgroup {wanted} | head -n 1)"').strip()
