from pathlib import Path

import psutil
import pytest

from numaward.host.proc.cpu_times import NodeTimes, parse_proc_stat, read_cpu_times
from numaward.host.root import DirectoryRoot, MemoryRoot
from numaward.host.topology import read_machine
from numaward.model.samples import CpuTimes
from tests.support.machines import machine_root
from tests.support.needs import lacking

STAT = "cpu  9 9 9 9 9 9 9 9 0 0\ncpu0 100 200 300 400 500 600 700 800 0 0\ncpu1 x\ncpu4 50 0 0 0 0 0 0 0\nintr 1\n"


def busy(seconds):
    return CpuTimes(seconds, 0, 0, 0, 0, 0, 0, 0)


def test_a_copied_machine_is_read_from_its_own_file():
    assert read_cpu_times(MemoryRoot({"proc/stat": STAT})) == {0: CpuTimes(1, 2, 3, 4, 5, 6, 7, 8), 4: busy(0.5)}


def test_psutil_agrees_with_the_running_kernel():
    root = DirectoryRoot(Path("/"))
    if not root.live:
        lacking("needs Linux")
    before, found, after = (
        parse_proc_stat(root.read("proc/stat")),
        read_cpu_times(root),
        parse_proc_stat(root.read("proc/stat")),
    )
    assert found.keys() == before.keys() != set()
    assert all(before[cpu].user <= found[cpu].user <= after[cpu].user for cpu in found)


@pytest.mark.parametrize(("online", "users"), [("0,4", {0: 7, 4: 8}), ("0,4-5", {})])
def test_psutils_positions_skip_offline_cpus_or_are_not_used(monkeypatch, online, users):
    root = MemoryRoot({"sys/devices/system/cpu/online": online, "proc/stat": STAT})
    root.live = True
    monkeypatch.setattr(psutil, "cpu_times", lambda percpu: [busy(7), busy(8)])
    assert {cpu: times.user for cpu, times in read_cpu_times(root).items()} == users


def test_a_nodes_time_is_steady_while_cpus_come_and_go():
    machine, sums = read_machine(machine_root()), NodeTimes()
    steps = [{0: 10, 1: 20}, {0: 11}, {0: 12, 1: 21}, {0: 12, 1: 21, 2: 500}, {0: 11, 1: 21, 2: 501}, {0: 12}]
    found = [sums.advance(machine, {cpu: busy(seconds) for cpu, seconds in step.items()}) for step in steps]
    assert found == [{0: busy(total)} for total in (30, 31, 33, 33, 34, 34)]
