"""The phrases of the topology drawing: sizes, counts, CPU lists and devices."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise

from numaward.host.pci import AMD, INTEL, NVIDIA
from numaward.model.idset import IdSet
from numaward.model.machine import Device, DeviceKind, LocalitySource, NumaNode, NumaNodeKind
from numaward.model.wording import counted

TIMES = "\N{MULTIPLICATION SIGN}"

_VENDORS: Mapping[int | None, str] = {NVIDIA: "NVIDIA", AMD: "AMD", INTEL: "Intel"}
_NODE_KINDS = {
    NumaNodeKind.GPU_MEMORY: "GPU memory",
    NumaNodeKind.CXL: "CXL memory",
    NumaNodeKind.PERSISTENT_MEMORY: "persistent memory",
    NumaNodeKind.MEMORY_TIER: "slower memory tier",
    NumaNodeKind.MEMORY_ONLY: "memory only",
}
_SHORTEST_ELIDED = 6


def size(byte_count: int) -> str:
    power = min(max(byte_count.bit_length() - 1, 0) // 10, 4)
    return f"{byte_count / 1024**power:.1f}".removesuffix(".0") + " " + ("B", "KiB", "MiB", "GiB", "TiB")[power]


def memory(byte_count: int | None) -> str:
    if byte_count is None:
        return ""
    return size(byte_count) if byte_count else "no memory"


def node_kind(node: NumaNode) -> str:
    """What a node without CPUs is."""
    return _NODE_KINDS.get(node.kind, "")


def huge_pages(pages_by_size: Mapping[int, int]) -> str:
    return ", ".join(f"{pages} {TIMES} {size(page)}" for page, pages in pages_by_size.items() if pages)


def cpu_list(cpus: IdSet) -> str:
    """A kernel list, or `0,2,…,78` where firmware alternates between sockets and the list would be too long."""
    ids = list(cpus)
    steps = {second - first for first, second in pairwise(ids)}
    if len(ids) >= _SHORTEST_ELIDED and len(steps) == 1 and steps != {1}:
        return f"{ids[0]},{ids[1]},…,{ids[-1]}"
    return str(cpus)


def siblings(cores: Sequence[IdSet]) -> str:
    """Which CPUs share a core, from the first cores that have several."""
    shared = [core for core in cores if len(core) > 1]
    examples = "  ".join("+".join(map(str, core)) for core in shared[:3])
    extent = "" if len(shared) in (0, len(cores)) else f"  (on {len(shared)} of {len(cores)} cores)"
    return examples + ("  …" if len(shared) > 3 else "") + extent


def device_lines(devices: Sequence[Device]) -> Iterator[tuple[Device, str, list[str]]]:
    """Each device with its name and its further lines, GPUs first. Virtual functions are counted under the parent."""
    addresses = {device.address for device in devices}
    functions = Counter(device.physical_function for device in devices)
    for device in sorted(devices, key=lambda device: device.kind):
        if device.physical_function in addresses:
            continue
        name = device.model or _VENDORS.get(device.vendor_id, "") if device.kind is DeviceKind.GPU else ""
        facts = [name, *device.interfaces]
        if functions[device.address]:
            facts.append(counted(functions[device.address], "virtual function"))
        if device.numa_source is LocalitySource.NVML:
            facts.append("placed by NVML")
        if device.numa_node is None and device.near_cpus:
            facts.append(f"near CPUs {cpu_list(device.near_cpus)}")
        yield device, ", ".join(filter(None, facts)), list(_gpu_details(device))


def _gpu_details(gpu: Device) -> Iterator[str]:
    if gpu.uuid:
        yield gpu.uuid
    if gpu.memory_node is not None:
        yield f"its memory is node {gpu.memory_node}"
    if gpu.nvlink_peers:
        yield f"NVLink to {', '.join(gpu.nvlink_peers)}"
    if gpu.nvswitch_links:
        yield f"{counted(gpu.nvswitch_links, 'NVLink')} to NVSwitch"
    yield from gpu.mig_uuids
