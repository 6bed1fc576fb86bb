"""Why a pod is rejected or not pinned, and what would work."""

from __future__ import annotations

from dataclasses import dataclass, replace
from enum import StrEnum

from numaward.model.decision import ContainerPlacement, Decision
from numaward.model.idset import IdSet
from numaward.model.pod import PodRef
from numaward.model.quantity import Quantity


class Outlook(StrEnum):
    NOT_NOW = "not_now"  # other pods are in the way
    NEVER_HERE = "never_here"  # not even the empty node would take it


@dataclass(frozen=True)
class Holding:
    pod: PodRef
    amount: Quantity


@dataclass(frozen=True)
class Share:
    """One NUMA node's part of a resource."""

    numa_nodes: IdSet | None  # None: the whole machine. Several or none: devices that are on several or none
    free: Quantity
    total: Quantity  # what an empty node offers
    holders: tuple[Holding, ...]  # largest first; a memory block that spans nodes shows whole on each


@dataclass(frozen=True)
class Supply:
    resource: str
    needed: Quantity
    blocked: bool
    shares: tuple[Share, ...]


class PinFaultCode(StrEnum):
    POLICY_NONE = "policy_none"
    POD_LEVEL_RESOURCES = "pod_level_resources"
    NOT_GUARANTEED = "not_guaranteed"
    FRACTIONAL_CPU = "fractional_cpu"
    OPTED_OUT = "opted_out"


@dataclass(frozen=True)
class PinFault:
    code: PinFaultCode
    container: str | None  # the one at fault, which need not be the one that suffers
    field: str  # in the pod's spec, or in the kubelet's configuration
    message: str


class FixKind(StrEnum):
    MANIFEST = "manifest"
    MOVE_PODS = "move_pods"
    SETTINGS = "settings"


@dataclass(frozen=True)
class Change:
    field: str  # starts with `spec.` if it is in the pod; else it is a kubelet setting
    value: str | None  # None: remove it


@dataclass(frozen=True)
class Fix:
    """A change that was simulated and works. `containers` is what the pod then gets."""

    kind: FixKind
    summary: str
    price: str
    containers: tuple[ContainerPlacement, ...]
    changes: tuple[Change, ...] = ()
    move: tuple[PodRef, ...] = ()


@dataclass(frozen=True)
class Explanation:
    decision: Decision
    text: str
    outlook: Outlook | None = None  # None when admitted
    supplies: tuple[Supply, ...] = ()
    pin_faults: tuple[PinFault, ...] = ()
    fixes: tuple[Fix, ...] = ()
    notes: tuple[str, ...] = ()  # on how the answer was reached; `text` ends with them
    kubelet_modelled: str | None = None  # the version whose rules were applied; None if none were, or it is not told

    def with_note(self, note: str) -> Explanation:
        return replace(self, text=f"{self.text} {note}", notes=(*self.notes, note))
