"""The NUMA nodes of devices that pods hold through claims. The kubelet gives none, so they are inferred or unknown."""

import re

from numaward.model.idset import EMPTY, IdSet
from numaward.model.kubelet import ClaimedDevice
from numaward.model.machine import DeviceKind, Machine

_PCI_NAME = re.compile(r"pci-([0-9a-f]{4})-([0-9a-f]{2})-([0-9a-f]{2})-([0-7])")  # as DraNet names its devices
_GPU_VENDORS = {"gpu.nvidia.com": 0x10DE, "gpu.amd.com": 0x1002}  # by driver


def inferred_node(device: ClaimedDevice, machine: Machine) -> IdSet:
    """The device's node if its name holds a PCI address, or if all the GPUs that it could be are on one node.

    A name such as `gpu-3` is no guide: NVIDIA's driver has numbered them both by index and by minor number.
    """
    if match := _PCI_NAME.fullmatch(device.name):
        candidates = [each for each in machine.devices if each.address == "{}:{}:{}.{}".format(*match.groups())]
    else:
        gpus = (each for each in machine.devices if each.kind is DeviceKind.GPU and each.vendor_id)
        candidates = [each for each in gpus if each.vendor_id == _GPU_VENDORS.get(device.driver)]
    nodes = {each.numa_node for each in candidates}
    return IdSet([node]) if len(nodes) == 1 and (node := nodes.pop()) is not None else EMPTY
