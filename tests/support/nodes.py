"""Made-up Kubernetes nodes, and what the exporter says about a root."""

import hashlib

from prometheus_client.parser import text_string_to_metric_families

from numaward.daemon.metrics.exporter import Exporter
from numaward.daemon.metrics.own import AgentMetrics
from numaward.host.root import DirectoryRoot, MemoryRoot
from numaward.host.snapshot import earlier_root, is_snapshot
from numaward.host.topology import read_machine
from numaward.nodes.local import RootNode, SnapshotNode
from numaward.sampling.collector import Collector
from numaward.sampling.sampler import Sampler
from tests.support.machines import machine_tree, write_tree
from tests.support.needs import REPOSITORY

CAPTURES = REPOSITORY / "tests" / "data" / "nodes"
UID = "0a1b2c3d-1111-2222-3333-444455556666"
POD = f"/kubepods/burstable/pod{UID}"


def container_id(seed):
    return hashlib.sha256(seed.encode()).hexdigest()


class Node:
    """`machines.SMALL` with a cgroup tree. On v1, `cpu` and `cpuacct` are mounted apart."""

    def __init__(self, version=2):
        self.version = version
        self.files, self.links = machine_tree()
        if version == 2:
            self.files["sys/fs/cgroup/cgroup.controllers"] = "cpuset cpu memory\n"
        self.cgroup("")

    def file(self, path, name):
        controller = "" if self.version == 2 else "/" + name.partition(".")[0].replace("cgroup", "cpu")
        return f"sys/fs/cgroup{controller}{path}/{name}"

    def write(self, path, name, text):
        self.files[self.file(path, name)] = text

    def cgroup(self, path, seconds=1, quota=None, throttled=0, processes="7\n"):
        """Each throttled period cost 10 ms, and every second period was throttled."""
        counts = f"nr_periods {2 * throttled}\nnr_throttled {throttled}\n"
        if self.version == 2:
            self.write(path, "cpu.stat", f"usage_usec {seconds * 10**6}\n{counts}throttled_usec {throttled * 10**4}\n")
            self.write(path, "cpu.max", f"{quota or 'max'} 100000\n")
        else:
            self.write(path, "cpu.stat", f"{counts}throttled_time {throttled * 10**7}\n")
            self.write(path, "cpuacct.usage", f"{seconds * 10**9}\n")
            self.write(path, "cpu.cfs_quota_us", f"{quota or -1}\n")
            self.write(path, "cpu.cfs_period_us", "100000\n")
        self.write(path, "cgroup.procs", processes)
        return path

    def link(self, id, container="app", pod="web", namespace="shop", uid=UID, restarts=0):
        file = f"var/log/containers/{f'{pod}_{namespace}_{container}-{id}'[:251]}.log"
        self.links[file] = f"/var/log/pods/{namespace}_{pod}_{uid}/{container}/{restarts}.log"
        return file

    def container(self, name="app", **counters):
        """A container of the pod shop/web, at `POD`."""
        self.link(container_id(name), name)
        return self.cgroup(f"{POD}/{container_id(name)}", **counters)

    def root(self, folder=None):
        return (
            DirectoryRoot(write_tree(folder, self.files, self.links)) if folder else MemoryRoot(self.files, self.links)
        )


def sample_of(root):
    return Sampler(root).sample(read_machine(root))


def exporter_of(root, pools=None, own=None):
    machine = read_machine(root)
    return Exporter(Collector(root, lambda: machine), own or AgentMetrics(), lambda: pools)


class Scrape:
    def __init__(self, text):
        families = text_string_to_metric_families(text if isinstance(text, str) else text.decode())
        self.samples = [sample for family in families for sample in family.samples]
        keys = [(sample.name, *sorted(sample.labels.items())) for sample in self.samples]
        assert len(keys) == len(set(keys)), "Prometheus refuses a series that appears twice"

    def select(self, name, **labels):
        return [s for s in self.samples if s.name == f"numaward_{name}" and labels.items() <= s.labels.items()]

    def by(self, label, name, **labels):
        found = self.select(name, **labels)
        values = {sample.labels[label]: sample.value for sample in found}
        assert len(values) == len(found)
        return values

    def value(self, name, **labels):
        """None where there is no such series."""
        found = self.select(name, **labels)
        assert len(found) <= 1
        return found[0].value if found else None


def scrape(root, pools=None):
    return Scrape(exporter_of(root, pools).scrape())


def window_of(root, earlier=None):
    """The window that a command judges: of two copies of a node, of a snapshot, or of one sample."""
    return (SnapshotNode if is_snapshot(root) else RootNode)(root, earlier=earlier or earlier_root(root)).window(0)


def window_between(earlier, later):
    return window_of(later, earlier)
