"""A made-up two-socket GPU server, so that there is something to try where there is no /sys."""

from pathlib import Path

from numaward.host.archive import open_root
from numaward.host.pci import NVIDIA, PCI_FOLDER
from numaward.host.root import DirectoryRoot, MemoryRoot, Root
from numaward.host.topology import CPU_FOLDER, NODE_FOLDER
from numaward.model.idset import IdSet

EXAMPLE_NAME = "the bundled two-socket example"

_NODES = (0, 1)  # one a socket
_CORES_PER_NODE = 16
_CORES = len(_NODES) * _CORES_PER_NODE
_NODE_KIB, _FREE_KIB = 128 << 20, 96 << 20
_HUGE_PAGES_PER_NODE = {2048: 1024, 1 << 20: 4}  # by size in KiB
_MELLANOX = 0x15B3
_GPU_NODES = {"0000:1b:00.0": 0, "0000:43:00.0": 0, "0000:9d:00.0": 1, "0000:c3:00.0": 1}
_NIC_NODES = {"0000:18:00.0": 0, "0000:9a:00.0": 1}

_Files = dict[str, object]


def open_root_or_example(path: Path) -> Root:
    """The root at `path`, or the example where this machine has no /sys. A named folder is never replaced."""
    if path == Path("/") and not DirectoryRoot(path).names("sys"):
        return example_root()
    return open_root(path)


def example_root() -> Root:
    files = _machine_files() | _device_files()
    links = {}
    for node in _NODES:
        files |= _inside(f"{NODE_FOLDER}/node{node}", _node_files(node))
        for cpu in _cpus_of(node):
            files |= _inside(f"{CPU_FOLDER}/cpu{cpu}", _cpu_files(cpu, node))
            links[f"{NODE_FOLDER}/node{node}/cpu{cpu}"] = f"../../cpu/cpu{cpu}"
    return MemoryRoot({path: f"{content}\n" for path, content in files.items()}, links, name=EXAMPLE_NAME)


def _cpus_of(node: int) -> IdSet:
    return IdSet(cpu for cpu in range(2 * _CORES) if cpu % _CORES // _CORES_PER_NODE == node)


def _machine_files() -> _Files:
    return {
        f"{CPU_FOLDER}/online": IdSet(range(2 * _CORES)),
        f"{NODE_FOLDER}/online": IdSet(_NODES),
        "proc/cpuinfo": "model name\t: Example CPU",
        "proc/meminfo": f"MemTotal: {len(_NODES) * _NODE_KIB} kB\nMemFree: {len(_NODES) * _FREE_KIB} kB",
    } | _huge_page_files("sys/kernel/mm/hugepages", nodes=len(_NODES))


def _cpu_files(cpu: int, node: int) -> _Files:
    core = cpu % _CORES
    return {
        "topology/physical_package_id": node,
        "topology/core_id": core % _CORES_PER_NODE,
        "topology/thread_siblings_list": IdSet([core, core + _CORES]),
        "topology/core_siblings_list": _cpus_of(node),
        "cache/index3/id": node,
        "cache/index3/level": 3,
        "cache/index3/type": "Unified",
        "cache/index3/shared_cpu_map": f"{_cpus_of(node).bits:x}",
    }


def _node_files(node: int) -> _Files:
    local, other, spilt = 900_000_000, 4_000_000, 25_000
    miss, foreign = (0, spilt) if node == 0 else (spilt, 0)  # node 0 once ran full, and node 1 took the rest
    counters = {
        "numa_hit": local + other - miss,
        "numa_miss": miss,
        "numa_foreign": foreign,
        "interleave_hit": 3_000,
        "local_node": local,
        "other_node": other,
    }
    return {
        "cpulist": _cpus_of(node),
        "distance": " ".join("10" if each == node else "21" for each in _NODES),
        "meminfo": f"Node {node} MemTotal: {_NODE_KIB} kB\nNode {node} MemFree: {_FREE_KIB} kB",
        "numastat": "\n".join(f"{name} {pages}" for name, pages in counters.items()),
    } | _huge_page_files("hugepages", nodes=1)


def _huge_page_files(folder: str, nodes: int) -> _Files:
    return {
        f"{folder}/hugepages-{kib}kB/{name}": pages * nodes
        for kib, pages in _HUGE_PAGES_PER_NODE.items()
        for name in ("nr_hugepages", "free_hugepages")
    }


def _device_files() -> _Files:
    files: _Files = {}
    for address, node in _GPU_NODES.items():
        files |= _inside(f"{PCI_FOLDER}/{address}", {"class": "0x030200", "vendor": hex(NVIDIA), "numa_node": node})
    for port, (address, node) in enumerate(_NIC_NODES.items()):
        nic: _Files = {"class": "0x020000", "vendor": hex(_MELLANOX), "numa_node": node, f"net/eth{port}/mtu": 9000}
        files |= _inside(f"{PCI_FOLDER}/{address}", nic)
    return files


def _inside(folder: str, files: _Files) -> _Files:
    return {f"{folder}/{name}": content for name, content in files.items()}
