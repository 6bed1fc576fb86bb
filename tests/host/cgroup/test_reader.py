import mmap

import pytest

from numaward.host.cgroup.cpu import parse_cpu_stat, parse_local_throttling
from numaward.host.cgroup.memory import parse_numa_stat
from numaward.host.cgroup.pressure import parse_pressure
from numaward.host.cgroup.reader import CgroupReader
from numaward.host.proc.vmstat import read_page_size
from numaward.host.root import MemoryRoot
from numaward.model.cgroups import CGROUP_TOP, CgroupMounts
from numaward.model.samples import CpuQuota, NumaMemory, Pressure, Throttling
from tests.support.nodes import Node

MIB = 1 << 20


def reader_of(node):
    root = node.root()
    return CgroupReader(root, CgroupMounts.among(root.names(CGROUP_TOP)), 4096)


@pytest.mark.parametrize(
    ("names", "version", "mounts"),
    [
        ("cgroup.controllers cpu.stat cpu", 2, ("", "", "")),
        ("cpu cpuacct cpuset", 1, ("/cpu", "/cpuacct", None)),
        ("cpu cpu,cpuacct cpuacct unified", 1, ("/cpu,cpuacct", "/cpu,cpuacct", "/unified")),
        ("cpuacct,cpu", 1, ("/cpuacct,cpu", "/cpuacct,cpu", None)),
    ],
)
def test_mounts(names, version, mounts):
    found = CgroupMounts.among(names.split())
    assert found.version == version
    assert tuple(m and m.removeprefix(CGROUP_TOP) for m in (found.cpu, found.cpuacct, found.pressure)) == mounts


def test_no_cpu_controller():
    assert CgroupMounts.among(["cpuset", "memory", "unified"]) is None


def test_both_versions_give_nanoseconds():
    counts = "nr_periods 9\nnr_throttled 4\nnr_bursts 2\nnew_key 1\n"
    expected = Throttling(9, 4, 7000, 2, 3000)
    assert parse_cpu_stat(f"usage_usec 5\n{counts}throttled_usec 7\nburst_usec 3\n") == (5000, expected)
    assert parse_cpu_stat(f"{counts}throttled_time 7000\nburst_time 3000\n") == (None, expected)
    assert parse_local_throttling("throttled_usec 7\n") == parse_local_throttling("throttled_time 7000\n") == 7000


def test_counts_printed_as_negative_keep_rising():
    assert parse_cpu_stat("nr_periods -2147483648\nnr_throttled -1\n")[1] == Throttling(2**31, 2**32 - 1)


@pytest.mark.parametrize("value", ["", "many", "1.5", "nan", "9" * 5000, "-99999999999", "1 2", "²"])
def test_a_garbled_line_costs_only_its_own_counter(value):
    text = f"usage_usec {value}\nnr_periods {value}\nnr_throttled 3\n"
    assert parse_cpu_stat(text) == (None, Throttling(throttled_periods=3))


@pytest.mark.parametrize(
    ("text", "quota", "unlimited"),
    [
        ("50000 100000\n", CpuQuota(50000, 100000), False),
        ("max 100000\n", None, True),
        *((garbled, None, False) for garbled in ("", "50000\n", "50000 0\n", "0 100000\n", "x y")),
    ],
)
def test_no_quota_is_not_an_unknown_quota(text, quota, unlimited):
    node = Node()
    node.write("/a", "cpu.max", text)
    group = reader_of(node).read("/a")
    assert (group.quota, group.unlimited) == (quota, unlimited)


@pytest.mark.parametrize(("version", "file"), [(1, "cpu.cfs_burst_us"), (2, "cpu.max.burst")])
def test_burst_allowance(version, file):
    node = Node(version)
    node.write(node.cgroup("/a", quota=20000), file, "5000\n")
    assert reader_of(node).read("/a").quota == CpuQuota(20000, 100000, 5000)


@pytest.mark.parametrize(
    ("version", "page_size", "text"),
    [
        (2, 65536, "anon_thp N0=1 N1=1\nanon N0=268435456 N1=805306368\nfile_mapped N0=1 N1=1\n"),
        (1, 4096, "anon=262144 N0=65536 N1=196608"),
        (1, 65536, "anon=0 N0=0 N1=0\nfile=0 N0=0 N1=0\nhierarchical_anon=16384 N0=4096 N1=12288\n"),
    ],
)
def test_memory_is_in_bytes(version, page_size, text):
    assert parse_numa_stat(text, version, page_size) == NumaMemory({0: 256 * MIB, 1: 768 * MIB}, {}, {})


def test_memory_with_sparse_nodes_and_a_garbled_column():
    assert parse_numa_stat("file N0=1x N8=2 N250=3\n", 2, 4096) == NumaMemory({}, {8: 2, 250: 3}, {})


@pytest.mark.parametrize(("pages", "size"), [(16000, 65536), (66000, 16384), (262144, 4096), (0, mmap.PAGESIZE)])
def test_a_copied_machine_tells_its_own_page_size(pages, size):
    files = {"proc/meminfo": "MemFree:   1048576 kB\n", "proc/vmstat": f"nr_free_pages {pages}\n"}
    assert read_page_size(MemoryRoot(files)) == size


def test_pressure():
    some = "some avg10=0.00 avg60=0.00 avg300=0.00 total=12\n"
    assert parse_pressure(some + some.replace("some", "full").replace("12", "5")) == Pressure(12, 5)
    assert parse_pressure(some) == Pressure(12, None)


@pytest.mark.parametrize(
    ("controllers", "expected"), [("cpu memory\n", ("/a", "2-3")), ("cpuset cpu\n", ("/a/b", "None"))]
)
def test_an_ancestors_cpuset_applies_only_where_the_controller_is_off(controllers, expected):
    node = Node()
    node.write("/a", "cpuset.cpus.effective", "2-3\n")
    node.write("/a/b", "cgroup.controllers", controllers)
    group = reader_of(node).read("/a/b")
    assert (group.cpuset_path, str(group.cpus)) == expected


@pytest.mark.parametrize(
    ("outer", "inner", "source"),
    [(None, 50000, "/a/container"), (50000, 50000, "/a/container"), (20000, 50000, "/a"), (50000, None, "/a")],
)
def test_of_a_container_and_its_crun_child_the_tighter_quota_counts(outer, inner, source):
    node = Node()
    node.cgroup("/a", seconds=9, quota=outer, throttled=1)
    node.write(node.cgroup("/a/container", seconds=8, quota=inner, throttled=2), "cpuset.cpus.effective", "4\n")
    group = reader_of(node).read_container("/a")
    assert (group.quota_path, group.throttling.throttled_periods) == (source, 1 if source == "/a" else 2)
    assert (group.usage_ns, str(group.cpus)) == (9 * 10**9, "4")


def test_cpuacct_may_share_a_mount_that_is_named_for_cpu_alone():
    node = Node(1)
    node.files = {path.replace("/cpuacct/", "/cpu/"): text for path, text in node.files.items()}
    assert reader_of(node).read("").usage_ns == 10**9
