"""A real Prometheus beside the cluster, set up from the chart's PodMonitor and PrometheusRule as the operator would.

It reaches the cluster through kubectl, so pods' addresses need no route. Everything listens on loopback.
"""

import contextlib
import json
import socket
import subprocess
import threading
import urllib.parse
import urllib.request

from tests.e2e.cluster import eventually
from tests.e2e.release import NAMESPACE
from tests.support.chart import only, rendered
from tests.support.needs import program

_DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


class Prometheus:
    def __init__(self, port):
        self._url = f"http://127.0.0.1:{port}/api/v1"

    def query(self, expression):
        return self._get("query?" + urllib.parse.urlencode({"query": expression}))["result"]

    def alerts(self):
        return self._get("alerts")["alerts"]

    def rules(self):
        return [rule for group in self._get("rules")["groups"] for rule in group["rules"]]

    def answers(self):
        with contextlib.suppress(OSError):
            return self.query("vector(1)")

    def _get(self, path):
        with _DIRECT.open(f"{self._url}/{path}", timeout=60) as response:
            return json.load(response)["data"]


@contextlib.contextmanager
def monitoring(pod, folder):
    """It goes on to scrape whichever agent follows `pod`."""
    node_name = pod["spec"]["nodeName"]
    objects = rendered({"podMonitor": {"enabled": True}, "prometheusRule": {"enabled": True}})
    own, api, agent = _free_ports(3)
    kubelet_path = f"/api/v1/nodes/{node_name}/proxy/metrics"
    kubelet = {"targets": [f"127.0.0.1:{api}"], "labels": {"node": node_name}}
    config = {
        "global": {"scrape_interval": "15s", "scrape_timeout": "15s", "evaluation_interval": "15s"},
        "rule_files": ["rules.yaml"],
        "scrape_configs": [
            _scrape_config(only("PodMonitor", objects)["spec"], pod, agent),
            {
                "job_name": "kubelet",
                "scrape_interval": "30s",
                "metrics_path": kubelet_path,
                "static_configs": [kubelet],
            },
        ],
    }
    (folder / "prometheus.yaml").write_text(json.dumps(config))
    (folder / "rules.yaml").write_text(json.dumps(only("PrometheusRule", objects)["spec"]))
    subprocess.run([program("promtool"), "check", "config", folder / "prometheus.yaml"], check=True)
    proxy = ["proxy", f"--port={api}", f"--accept-paths=^{kubelet_path}$", "--reject-methods=POST,PUT,PATCH,DELETE"]
    forward = ["port-forward", "-n", NAMESPACE, "--address=127.0.0.1", "daemonset/numaward", f"{agent}:metrics"]
    server = ["--config.file=prometheus.yaml", f"--web.listen-address=127.0.0.1:{own}"]
    with (
        _kept_running([program("kubectl"), *proxy], folder / "proxy.log"),
        _kept_running([program("kubectl"), *forward], folder / "forward.log"),
        _kept_running([program("prometheus"), *server], folder / "prometheus.log"),
    ):
        prometheus = Prometheus(own)
        eventually(prometheus.answers, f"Prometheus to start; see {folder}")
        yield prometheus


def _scrape_config(monitor, pod, port):
    """Debian's Prometheus cannot discover pods, so it is told what it would have found."""
    (endpoint,) = monitor["podMetricsEndpoints"]
    assert monitor["selector"]["matchLabels"].items() <= pod["metadata"]["labels"].items()
    found = {"namespace": NAMESPACE, "pod": pod["metadata"]["name"], "container": "agent"}
    found["__meta_kubernetes_pod_node_name"] = pod["spec"]["nodeName"]
    renamed = {"sourceLabels": "source_labels", "targetLabel": "target_label"}
    return {
        "job_name": f"podMonitor/{NAMESPACE}/numaward/0",
        "honor_labels": endpoint["honorLabels"],
        "static_configs": [{"targets": [f"127.0.0.1:{port}"], "labels": found}],
        "relabel_configs": [{renamed.get(key, key): step[key] for key in step} for step in endpoint["relabelings"]],
    }


def _free_ports(count):
    with contextlib.ExitStack() as held:
        return [held.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(count)]


@contextlib.contextmanager
def _kept_running(command, log):
    """A port-forward ends with its pod, and with the kubelet."""
    ended = threading.Event()

    def keep():
        while not ended.is_set():
            with open(log, "a") as output:
                process = subprocess.Popen(command, stdout=output, stderr=output, cwd=log.parent)
            while not ended.wait(2) and process.poll() is None:
                pass
            process.kill()
            process.wait()

    keeper = threading.Thread(target=keep)
    keeper.start()
    try:
        yield
    finally:
        ended.set()
        keeper.join()
