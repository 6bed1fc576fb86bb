"""Replays a recorded case through the planner. Each pod meets the nodes as the real scheduler had filled them."""

from __future__ import annotations

from collections.abc import Iterator

from kubeletref.files import Json
from numaward.kubernetes.documents.fields import Field
from numaward.kubernetes.manifests.objects import objects
from numaward.kubernetes.manifests.pod_validation import first_fault
from numaward.kubernetes.manifests.workloads import read_manifests
from numaward.model.cluster.constraints import Scoring
from numaward.model.cluster.plan import Placement
from numaward.nodes.hosts import join_hosts
from numaward.planning.plan import plan


def mismatches(case: Json) -> Iterator[str]:
    present = [*case["nodes"], *case["running"]]
    for arrival in case["arrivals"]:
        pod = arrival["pod"]
        ours, theirs = _outcome(_place([*present, pod], case["scoring"]), arrival), _recorded(arrival)
        if ours != theirs:
            yield f"case {case['seed']}, {pod['metadata']['name']}: ours {ours}, the scheduler's {theirs}"
        if arrival["node"]:
            present.append(pod | {"spec": pod["spec"] | {"nodeName": arrival["node"]}, "status": {"phase": "Running"}})


def _place(documents: list[Json], scoring: str) -> Placement:
    found = list(objects([Field(documents, "case")]))
    options = {"hosts": join_hosts({}, found), "scoring": Scoring(scoring)}
    result = plan(read_manifests(found), first_fault, autopilot=None, fair_sharing=False, **options)
    return result.workloads[-1].placements[0]


def _outcome(placement: Placement, arrival: Json) -> tuple[object, ...]:
    if placement.node is None:
        return (placement.message,)
    return placement.node, placement.score if arrival["scores"] else None, placement.ties


def _recorded(arrival: Json) -> tuple[object, ...]:
    """Of the nodes that tie with its choice, the first by name. It scores none where only one passes."""
    if arrival["node"] is None:
        return (arrival["message"].partition(". ")[0] + ".",)
    score = arrival["scores"].get(arrival["node"])
    tied = [node for node, each in arrival["scores"].items() if each == score] or [arrival["node"]]
    return min(tied), score, len(tied) - 1
