import os
import random
from pathlib import Path

import pytest

from numaward.host.root import DirectoryRoot, MemoryRoot
from numaward.host.topology import CPU_FOLDER, NODE_FOLDER, read_machine
from numaward.model.errors import InputError
from numaward.model.idset import IdSet
from numaward.placement.view import kubelet_view
from tests.support.machines import machine_root, machine_tree


def changed(files=None, without=()):
    """The small machine, less every path that contains a word of `without`."""
    parts = (
        {path: text for path, text in part.items() if not any(map(path.count, without))} for part in machine_tree()
    )
    return read_machine(MemoryRoot(next(parts) | (files or {}), next(parts)))


def texts(groups):
    return [str(group) for group in groups]


def test_a_two_socket_machine():
    machine = read_machine(machine_root())
    assert texts(machine.sockets) == texts(machine.l3_caches) == ["0-3,8-11", "4-7,12-15"]
    assert texts(machine.cores) == [f"{core},{core + 8}" for core in range(8)]
    node = machine.numa_nodes[1]
    assert (str(node.cpus), node.memory_bytes, node.distances) == ("4-7,12-15", 16128 << 20, {0: 21, 1: 10})
    assert (node.huge_pages, machine.huge_pages) == ({2 << 20: 512, 1 << 30: 2}, {2 << 20: 1024, 1 << 30: 4})


@pytest.mark.parametrize(
    ("files", "without"),
    [({f"{CPU_FOLDER}/online": "0-14\n"}, ()), ({f"{CPU_FOLDER}/cpu15/online": "0\n"}, ("cpu/online",))],
)
def test_an_offline_cpu_is_in_no_group(files, without):
    machine = changed(files, without)
    assert (str(machine.offline_cpus), str(machine.cores[-1])) == ("15", "7")
    assert texts([machine.sockets[1], machine.l3_caches[1], machine.numa_nodes[1].cpus]) == ["4-7,12-14"] * 3


def test_isolated_cpus():
    assert str(changed({f"{CPU_FOLDER}/isolated": "2-3\n"}).isolated_cpus) == "2-3"


def test_masks_alone_give_the_same_machine():
    assert changed(without=("_list", "cpulist")) == read_machine(machine_root())


def test_package_ids_give_the_sockets_without_sibling_files():
    assert texts(changed(without=("core_siblings", "package_cpus")).sockets) == ["0-3,8-11", "4-7,12-15"]


def test_without_a_node_directory_everything_is_node_0():
    machine = changed(without=(NODE_FOLDER,))
    (node,) = machine.numa_nodes.values()
    assert (node.id, str(node.cpus), node.memory_bytes) == (0, "0-15", 31872 << 20)


def test_a_cpu_that_two_nodes_claim_is_counted_once():
    machine = changed({f"{NODE_FOLDER}/node1/cpulist": "0-15\n"})
    assert texts(node.cpus for node in machine.numa_nodes.values()) == ["0-3,8-11", "4-7,12-15"]


def test_no_cpus_is_an_input_error():
    with pytest.raises(InputError, match=r"^empty: sys/devices/system/cpu lists no online CPU"):
        read_machine(MemoryRoot({"sys/kernel/x": ""}, name="empty"))


def test_damaged_files_still_give_a_consistent_machine():
    files, links = machine_tree()
    for seed in range(60):
        chance = random.Random(seed)
        garbage = ["", "\n", "-1\n", "(null)\n", "9" * 5000, "3-1", "0-20\n", "\0"]
        damaged = {path: chance.choice(garbage) if chance.random() < 0.2 else text for path, text in files.items()}
        machine = read_machine(MemoryRoot({path: damaged[path] for path in files if chance.random() < 0.9}, links))
        for groups in (machine.cores, machine.sockets):
            assert sorted(cpu for group in groups for cpu in group) == list(machine.online_cpus), seed
        assert IdSet.union(kubelet_view(machine).cores.values()) <= IdSet(machine.cpus), seed


@pytest.mark.skipif(not Path("/", CPU_FOLDER).exists(), reason="needs Linux")
def test_this_machine_agrees_with_the_scheduler():
    assert IdSet(os.sched_getaffinity(0)) <= IdSet.union(read_machine(DirectoryRoot(Path("/"))).cores)
