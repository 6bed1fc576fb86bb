"""How a manager turns a pod away. `admission.admit` catches it and returns it as a value."""

from numaward.model.decision import CauseCode
from numaward.model.idset import EMPTY
from numaward.model.pod import CPU, is_memory
from numaward.model.quantity import Quantity

TOPOLOGY_AFFINITY_ERROR = "TopologyAffinityError"
SMT_ALIGNMENT_ERROR = "SMTAlignmentError"
UNEXPECTED_ADMISSION_ERROR = "UnexpectedAdmissionError"
POD_LEVEL_RESOURCES_NOT_SUPPORTED = "PodLevelResourcesNotSupported"
SIDECAR_FORBIDDEN = "InitContainerRestartPolicyForbidden"
OUT_OF = "OutOf"


class Refused(Exception):
    def __init__(self, reason: str, code: CauseCode, resource: str | None, message: str) -> None:
        super().__init__(message)
        self.reason = reason
        self.code = code
        self.resource = resource
        self.message = message
        self.cpus = EMPTY  # given to the container before a later manager refused it


def figure(resource: str, units: int) -> str:
    """An amount for a message, such as `4` or `1.5Gi`. Memory is rounded, so this is not for manifests."""
    if not is_memory(resource) or units < 1 << 20:
        return str(Quantity.of(units))
    suffix, scale = ("Gi", 1 << 30) if units >= 1 << 30 else ("Mi", 1 << 20)
    return f"{units / scale:.2f}".rstrip("0").rstrip(".") + suffix


def spelled(resource: str, size: Quantity) -> str:
    return str(size) if resource == CPU else figure(resource, size.units)


def amount(resource: str, units: int) -> str:
    """An amount with its resource, such as `4 CPUs`, `1.5Gi of memory` or `2 nvidia.com/gpu`."""
    if resource == CPU:
        return f"{units} CPU" if units == 1 else f"{units} CPUs"
    return f"{figure(resource, units)}{' of' if is_memory(resource) else ''} {resource}"
