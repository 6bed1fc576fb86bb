"""What a dashboard says, apart from how Grafana stores it."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from enum import StrEnum


class Need(StrEnum):
    """What a query needs to return data, beyond agents, the rules, and pods of which some are throttled."""

    HARDWARE = "hardware"  # several NUMA nodes with pinned pods, devices, or a kernel that reports pressure
    KUBELET_METRICS = "kubelet-metrics"  # of a kubelet that has rejected a pod
    KUBE_STATE_METRICS = "kube-state-metrics"
    OWN_QUERY = "own-query"


@dataclass(frozen=True)
class Query:
    expression: str
    legend: str = ""
    needs: Need | None = None


@dataclass(frozen=True)
class Jump:
    """A click on a table's column opens a dashboard, with variables set from the row's labels of the same names."""

    column: str
    dashboard: str
    labels: tuple[str, ...]


@dataclass(frozen=True)
class Panel:
    title: str
    reading: str  # how to read it
    queries: tuple[Query, ...]
    unit: str = "short"
    width: int = 12  # of 24
    empty: str = "No data"


@dataclass(frozen=True)
class Graph(Panel):
    pass


@dataclass(frozen=True)
class Stat(Panel):
    width: int = 6


@dataclass(frozen=True)
class Table(Panel):
    columns: tuple[str, ...] = ()  # labels
    value: str | None = None  # the heading of the values, if they tell anything
    jumps: tuple[Jump, ...] = ()


@dataclass(frozen=True)
class Choice:
    """A variable that offers the values of the label of its name."""

    name: str
    series: str
    offers_all: bool = True  # False where all at once would read the whole fleet's raw series


@dataclass(frozen=True)
class TextBox:
    name: str
    label: str
    default: str


@dataclass(frozen=True)
class Board:
    name: str
    purpose: str
    variables: tuple[Choice | TextBox, ...]
    rows: Mapping[str, tuple[Panel, ...]]

    @property
    def panels(self) -> list[Panel]:
        return [panel for row in self.rows.values() for panel in row]


def chosen(*labels: str, also: str = "") -> str:
    """A selector for what the variables of these names hold."""
    return "{" + ", ".join(filter(None, (*(f'{label}=~"${label}"' for label in labels), also))) + "}"


TO_NODE = Jump("node", "node", ("node",))
TO_WORKLOAD = Jump("workload", "workload", ("namespace", "workload"))
TO_POD = Jump("pod", "workload", ("namespace", "pod"))
