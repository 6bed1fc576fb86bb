"""The figures of GKE Autopilot's rules."""

from collections.abc import Mapping
from dataclasses import dataclass

from numaward.model.pod import Amounts


@dataclass(frozen=True)
class ComputeClass:
    """A compute class's figures. Defaults are for each container, the rest for the pod's total, and empty is none."""

    default: Amounts
    minimum: Amounts
    bursting_minimum: Amounts
    separated_default: Amounts
    separated_minimum: Amounts
    storage: Amounts  # its `default` and `minimum` for each container, and its `maximum`
    gib_per_cpu: tuple[float, ...]  # the least and the most


@dataclass(frozen=True)
class AutopilotFigures:
    classes: Mapping[str, ComputeClass]
    maximums: Mapping[str, Amounts]  # by class, machine series or accelerator, with `/` and a variant
