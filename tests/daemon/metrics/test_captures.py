"""On real nodes' files, the exporter agrees with the API server's names and with a plain reading of each file."""

import json
import re
import tarfile

import pytest

from numaward.host.archive import open_root
from numaward.kubernetes.naming.log_links import running_pods
from numaward.model.pod import PodRef
from tests.support.nodes import CAPTURES, exporter_of, sample_of, scrape
from tests.support.prometheus import lint


class Capture:
    def __init__(self, name):
        path = CAPTURES / f"{name}-t1.tar.xz"
        with tarfile.open(path) as archive:
            entries = (entry for entry in archive if entry.isfile())
            self.files = {entry.name.removeprefix("./"): archive.extractfile(entry).read() for entry in entries}
        self.v1 = name.startswith("v1")
        self.pods = json.loads((CAPTURES / f"{name}.truth.json").read_text())["pods"]
        self.root = open_root(path)
        self.scrape = scrape(self.root)

    def cgroup_files(self, key):
        """The files, across all controllers, of the cgroup whose own name holds `key`."""
        folder = re.compile(rf"sys/fs/cgroup/.*{key.replace('-', '[-_]')}[^/]*/([^/]+)")
        chosen = (path for path in self.files if not path.endswith("cpu.stat") or "/unified/" not in path)
        return {match[1]: self.files[match[0]].decode() for match in map(folder.fullmatch, chosen) if match}

    def expected(self, files):
        stat = {key: int(value) for key, value in map(str.split, files["cpu.stat"].splitlines())}
        if self.v1:
            usage, throttled, burst = int(files["cpuacct.usage"]), stat["throttled_time"], stat["burst_time"]
            quota, period = files["cpu.cfs_quota_us"].strip(), files["cpu.cfs_period_us"]
            cpus, mems, local = files["cpuset.effective_cpus"], files["cpuset.effective_mems"], None
        else:
            usage, throttled, burst = (stat[f"{key}_usec"] * 1000 for key in ("usage", "throttled", "burst"))
            quota, period = files["cpu.max"].split()
            cpus, mems = files["cpuset.cpus.effective"], files["cpuset.mems.effective"]
            local = int(files["cpu.stat.local"].split()[1]) / 1e6
        limited = quota not in ("max", "-1")
        yield "cpu_usage_seconds_total", {}, usage / 1e9
        yield "cpu_periods_total", {}, stat["nr_periods"]
        yield "cpu_throttled_periods_total", {}, stat["nr_throttled"]
        yield "cpu_throttled_seconds_total", {}, throttled / 1e9
        yield "cpu_local_throttled_seconds_total", {}, local
        yield "cpu_burst_periods_total", {}, stat["nr_bursts"]
        yield "cpu_burst_seconds_total", {}, burst / 1e9
        yield "cpu_limit_cores", {}, int(quota) / int(period) if limited else None
        yield "cpu_period_seconds", {}, int(period) / 1e6 if limited else None
        yield "cpuset_info", {"cpus": cpus.strip(), "mems": mems.strip()}, 1
        for resource in ("cpu", "memory"):
            for word, line in zip(("waiting", "stalled"), files[f"{resource}.pressure"].splitlines(), strict=True):
                yield f"{resource}_pressure_{word}_seconds_total", {}, int(line.rpartition("=")[2]) / 1e6
        memory = {row[0].split("=")[0]: row[1:] for row in map(str.split, files["memory.numa_stat"].splitlines())}
        for kind in ("anon", "file"):
            for column in memory[f"hierarchical_{kind}" if self.v1 else kind]:
                node, amount = column[1:].split("=")
                yield "memory_numa_bytes", {"numa_node": node, "type": kind}, int(amount) * (4096 if self.v1 else 1)

    def check(self, level, files, **labels):
        for name, more, value in self.expected(files):
            assert self.scrape.value(f"{level}_{name}", **labels, **more) == value, (name, labels)


@pytest.fixture(scope="module", params=["v1-cgroupfs", "v2-cgroupfs", "v2-systemd"])
def capture(request):
    return Capture(request.param)


def test_containers(capture):
    running = set()
    for pod in capture.pods:
        for container in pod["containers"]:
            files = capture.cgroup_files(container["id"])
            assert bool(files) == (container["state"] == "running" and not pod["terminating"])
            if files:
                running.add((pod["namespace"], pod["name"], container["name"]))
                capture.check(
                    "container", files, namespace=pod["namespace"], pod=pod["name"], container=container["name"]
                )
    labels = (sample.labels for sample in capture.scrape.samples if "container" in sample.labels)
    assert {(each["namespace"], each["pod"], each["container"]) for each in labels} == running
    assert len(running) == 9


def test_pods(capture):
    refs = {PodRef(pod["namespace"], pod["name"], pod["static_uid"] or pod["uid"]): pod["qos"] for pod in capture.pods}
    for ref in refs:
        capture.check("pod", capture.cgroup_files(ref.uid), namespace=ref.namespace, pod=ref.name)
    assert {pod.ref: pod.qos for pod in sample_of(capture.root).pods} == refs
    assert running_pods(capture.root) == refs.keys()


@pytest.mark.parametrize("node", ["0", "1"])
def test_numa_nodes(capture, node):
    def rows(path):
        return [line.split() for line in capture.files[path].decode().splitlines()]

    folder = f"sys/devices/system/node/node{node}"
    names = ("hit", "miss", "foreign", "interleave", "local", "other")
    for name, (_, count) in zip(names, rows(f"{folder}/numastat"), strict=True):
        assert capture.scrape.value(f"numa_{name}_total", numa_node=node) == int(count)
    for name, row in zip(("total", "free"), rows(f"{folder}/meminfo")[:2], strict=True):
        assert capture.scrape.value(f"numa_memory_{name}_bytes", numa_node=node) == int(row[3]) * 1024
    cpus = rows("proc/stat")[1 + 4 * int(node) :][:4]
    for column, mode in enumerate(("user", "nice", "system", "idle", "iowait", "irq", "softirq", "steal"), 1):
        seconds = sum(int(row[column]) for row in cpus) / 100
        assert capture.scrape.value("numa_cpu_seconds_total", numa_node=node, mode=mode) == seconds


def test_numa_balancing(capture):
    vmstat = dict(map(str.split, capture.files["proc/vmstat"].decode().splitlines()))
    for name in ("pte_updates", "huge_pte_updates", "hint_faults", "hint_faults_local", "pages_migrated"):
        assert capture.scrape.value(f"host_numa_balancing_{name}_total") == int(vmstat[f"numa_{name}"])
    assert capture.scrape.value("host_numa_balancing_mode") == int(capture.files["proc/sys/kernel/numa_balancing"])


def test_nothing_is_unreadable_and_promtool_is_content(capture):
    assert set(capture.scrape.by("source", "collection_errors_total").values()) == {0}
    assert lint(exporter_of(capture.root).scrape()) == ""
