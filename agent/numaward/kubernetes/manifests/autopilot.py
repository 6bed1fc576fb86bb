"""Loads autopilot.toml."""

import tomllib
from importlib.resources import files
from typing import Any

from numaward.model.cluster.autopilot import AutopilotFigures, ComputeClass
from numaward.model.pod import CPU, EPHEMERAL_STORAGE, MEMORY, Amounts
from numaward.model.quantity import Quantity


def read_autopilot_figures() -> AutopilotFigures:
    data = tomllib.loads(files(__package__).joinpath("autopilot.toml").read_text("utf-8"))
    return AutopilotFigures(
        {name: _compute_class(figures) for name, figures in data["classes"].items()},
        {name: _amounts(figures) for name, figures in data["maximums"].items()},
    )


def _compute_class(figures: dict[str, Any]) -> ComputeClass:
    default, minimum = figures.get("default", []), figures.get("minimum", [])
    return ComputeClass(
        default=_amounts(default),
        minimum=_amounts(minimum),
        bursting_minimum=_amounts(figures.get("bursting_minimum", minimum)),
        separated_default=_amounts(figures.get("separated_default", default)),
        separated_minimum=_amounts(figures.get("separated_minimum", [])),
        storage={name: Quantity.parse(size) for name, size in figures["storage"].items()},
        gib_per_cpu=tuple(figures.get("gib_per_cpu", ())),
    )


def _amounts(sizes: list[str]) -> Amounts:
    return dict(zip((CPU, MEMORY, EPHEMERAL_STORAGE), map(Quantity.parse, sizes), strict=False))
