import dataclasses
import functools
import gzip
import json

import pytest

from numaward.host.root import MemoryRoot
from numaward.host.topology import CPU_FOLDER, NODE_FOLDER, read_machine
from numaward.placement.view import kubelet_view
from tests.support.captures import captured_machine
from tests.support.machines import SMALL, machine_tree
from tests.support.needs import shared

TWO_L3_A_NODE = dataclasses.replace(SMALL, cores_per_l3=2)
PAGE_NAMES = {2 << 20: "hugepages-2Mi", 1 << 30: "hugepages-1Gi"}


def view_of(shape=SMALL, files=None, links=None, without=()):
    parts = machine_tree(shape)
    kept = [{path: text for path, text in part.items() if not any(map(path.count, without))} for part in parts]
    return kubelet_view(read_machine(MemoryRoot(kept[0] | (files or {}), kept[1] | (links or {}))))


def texts(groups):
    return {str(key): str(cpus) for key, cpus in groups.items() if cpus}


@functools.cache
def recorded_starts():
    starts = []
    for path in sorted(shared("kubelet-reference/traces").glob("*.jsonl.gz")):
        traces = map(json.loads, gzip.decompress(path.read_bytes()).splitlines())
        starts += [(t["name"], t["config"], t["start"], captured_machine(t["machine"])) for t in traces if "start" in t]
    return starts


def byte_count(quantity):
    number, unit = quantity.rstrip("KMGTi"), quantity.lstrip("0123456789")
    return int(number) << 10 * ["", "Ki", "Mi", "Gi", "Ti"].index(unit)


@pytest.mark.slow
def test_cpu_groups_equal_every_recorded_kubelets():
    static = [(name, start, machine) for name, _, start, machine in recorded_starts() if "cpu_topology" in start]
    assert len(static) > 200
    for name, start, machine in static:
        view = kubelet_view(machine)
        numa = texts({node_id: node.cpus for node_id, node in view.nodes.items()})
        assert start["cpu_topology"] == {
            "counts": {
                "NumCPUs": view.cpu_count,
                "NumCores": view.core_count,
                "NumUncoreCache": len(view.uncore_caches),
                "NumSockets": view.socket_count,
                "NumNUMANodes": len(numa),
            },
            "numa": numa,
            "sockets": texts(view.sockets),
            "uncore_caches": texts(view.uncore_caches),
            "cores": texts(view.cores),
        }, name


@pytest.mark.slow
def test_memory_gives_every_recorded_kubelets_allocatable():
    for name, config, start, machine in recorded_starts():
        view = kubelet_view(machine)
        withheld = [config.get(key, {}).get("memory", "0") for key in ("systemReserved", "kubeReserved")]
        withheld.append(config.get("evictionHard", {"memory.available": "100Mi"}).get("memory.available", "0"))
        huge = sum(size * pages for size, pages in view.huge_pages.items())
        allocatable = view.memory_bytes - huge - sum(map(byte_count, withheld))
        assert byte_count(start["allocatable"]["memory"]) == allocatable, name


@pytest.mark.slow
def test_node_memory_gives_every_recorded_kubelets_free_memory():
    static = [each for each in recorded_starts() if "free_memory" in each[2]]
    assert len(static) > 20
    for name, config, start, machine in static:
        free = {}
        for node_id, node in kubelet_view(machine).nodes.items():
            huge = {PAGE_NAMES[size]: size * pages for size, pages in node.huge_pages.items() if pages}
            free[str(node_id)] = huge | {"memory": node.memory_bytes - sum(huge.values())}
        for reserved in config["reservedMemory"]:
            for resource, quantity in reserved["limits"].items():
                free[str(reserved["numaNode"])][resource] -= byte_count(quantity)
        assert free == start["free_memory"], name


def test_cores_go_by_ids_and_not_by_siblings():
    view = view_of(files={f"{CPU_FOLDER}/cpu{cpu}/topology/core_id": "0\n" for cpu in (1, 9)})
    assert (str(view.cores[0]), view.core_count) == ("0-1,8-9", 7)


def test_an_l3_smaller_than_the_node_is_an_uncore_cache():
    assert texts(view_of(TWO_L3_A_NODE).uncore_caches)["3"] == "6-7,14-15"


def test_a_gap_in_the_cache_files_affects_the_nodes_later_cores_in_name_order():
    # Node 0 is walked as 0, 1, 10, 11, 2...; CPU 10 speaks for core 2, whose cache would be 1.
    view = view_of(TWO_L3_A_NODE, without=("cpu10/cache/index0/id",))
    assert texts(view.uncore_caches) == {"0": "0-3,8-11", "2": "4-5,12-13", "3": "6-7,14-15"}


def test_links_that_lead_nowhere_leave_no_cpus():
    view = view_of(links=dict.fromkeys(machine_tree()[1], "."))
    assert (view.cpu_count, view.cores, view.socket_count) == (0, {}, 2)


def test_without_nodes_packages_are_nodes_and_offline_cpus_count():
    view = view_of(files={f"{CPU_FOLDER}/online": "0-14\n"}, without=(NODE_FOLDER, "proc/"))
    assert texts({node_id: node.cpus for node_id, node in view.nodes.items()}) == {"0": "0-3,8-11", "1": "4-7,12-14"}
    assert (view.cpu_count, view.socket_count, view.memory_bytes) == (16, 2, 64 << 30)
