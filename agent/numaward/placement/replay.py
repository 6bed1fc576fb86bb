"""Plays arrivals and departures against a node."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from numaward.model.decision import Decision
from numaward.model.pod import Pod, PodRef
from numaward.placement.admission import admit
from numaward.placement.state import NodeState


def replay(node: NodeState, steps: Iterable[Pod | PodRef]) -> Iterator[tuple[Decision, NodeState]]:
    """A departure is a decision too: `admitted` tells whether the pod was there to leave."""
    for step in steps:
        ref = step.ref if isinstance(step, Pod) else step
        present = next((held for held in node.pods if (held.namespace, held.name) == (ref.namespace, ref.name)), None)
        if present:  # a name is unique, so a pod that arrives again has been recreated
            node = node.without_pod(present)
        if isinstance(step, Pod):
            outcome = admit(node, step)
            node = outcome.node
            yield outcome.decision, node
        else:
            message = None if present else f"{ref} is not on the node"
            yield Decision(present is not None, node.shared_cpus, message=message), node
