"""Nodes as the scheduler knows them, and the selectors, affinity and tolerations that match pods to them."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from enum import StrEnum

from numaward.model.pod import Amounts

Labels = Mapping[str, str]

_INTEGER = re.compile(r"[+-]?[0-9]{1,18}")


@dataclass(frozen=True)
class Requirement:
    key: str
    operator: str  # In, NotIn, Exists, DoesNotExist, Gt or Lt
    values: tuple[str, ...] = ()

    def matches(self, labels: Labels) -> bool:
        value = labels.get(self.key)
        match self.operator:
            case "In" | "NotIn":
                return (value in self.values) == (self.operator == "In")
            case "Exists" | "DoesNotExist":
                return (value is not None) == (self.operator == "Exists")
        if value is None or len(self.values) != 1 or not all(map(_INTEGER.fullmatch, (value, *self.values))):
            return False
        return int(value) > int(self.values[0]) if self.operator == "Gt" else int(value) < int(self.values[0])


@dataclass(frozen=True)
class Term:
    expressions: tuple[Requirement, ...] = ()
    fields: tuple[Requirement, ...] = ()  # only metadata.name

    def matches(self, labels: Labels, node_name: str) -> bool:
        """Whether the node meets every requirement of the term. An empty term matches nothing."""
        by_name = all(each.matches({"metadata.name": node_name}) for each in self.fields)
        return bool(self.expressions or self.fields) and by_name and all(e.matches(labels) for e in self.expressions)


@dataclass(frozen=True)
class Taint:
    key: str
    value: str
    effect: str

    def __str__(self) -> str:
        return f"{self.key}{'=' * bool(self.value)}{self.value}:{self.effect}"


@dataclass(frozen=True)
class Toleration:
    key: str = ""
    exists: bool = False  # the operator is Exists rather than Equal
    value: str = ""
    effect: str = ""

    def tolerates(self, taint: Taint) -> bool:
        in_scope = self.effect in ("", taint.effect) and self.key in ("", taint.key)
        return in_scope and (self.exists or self.value == taint.value)


@dataclass(frozen=True)
class Constraints:
    node_name: str = ""
    selector: tuple[Requirement, ...] = ()  # nodeSelector
    required: tuple[Term, ...] | None = None  # any one must match; None without required node affinity
    preferred: tuple[tuple[int, Term], ...] = ()  # with their weights
    tolerations: tuple[Toleration, ...] = ()

    def selects(self, labels: Labels, node_name: str) -> bool:
        by_affinity = self.required is None or any(term.matches(labels, node_name) for term in self.required)
        return by_affinity and all(each.matches(labels) for each in self.selector)

    def untolerated(
        self, taints: Iterable[Taint], effects: tuple[str, ...] = ("NoSchedule", "NoExecute")
    ) -> list[Taint]:
        return [t for t in taints if t.effect in effects and not any(each.tolerates(t) for each in self.tolerations)]

    def selected(self, key: str) -> str | None:
        """The value that the pod's selector or required affinity demands for a label."""
        asked = (*self.selector, *(each for term in self.required or () for each in term.expressions))
        return next(
            (each.values[0] for each in asked if each.key == key and each.operator == "In" and each.values), None
        )


@dataclass(frozen=True)
class Node:
    name: str
    labels: Labels = field(default_factory=dict)
    taints: tuple[Taint, ...] = ()
    unschedulable: bool = False
    allocatable: Amounts = field(default_factory=dict)
    memory_bytes: int | None = None  # its capacity
    has_manifest: bool = True  # else its labels and taints are not known
    kubelet_version: str | None = None


class Scoring(StrEnum):
    LEAST_ALLOCATED = "LeastAllocated"
    MOST_ALLOCATED = "MostAllocated"  # in place of LeastAllocated
    LEAST_NUMA_NODES = "LeastNUMANodes"  # in addition to it
