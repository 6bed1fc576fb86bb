"""Which flavor Kueue gives each of a job's resources, or why none will do."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace

from numaward.model.cluster.constraints import Constraints, Requirement
from numaward.model.cluster.queues import ClusterQueue, Flavor, ResourceGroup, to_quantity
from numaward.model.wording import some
from numaward.planning.quota.tree import Charge, QuotaTree


class Inadmissible(Exception):
    """The job must wait. The message says for what."""


@dataclass(frozen=True)
class Grant:
    charge: Charge
    borrowing_level: int  # 0 within the queue's own quota; else the height of the cohort that covers it


def grant(
    tree: QuotaTree, queue: ClusterQueue, flavors: Mapping[str, Flavor], asked: Mapping[str, int], pod: Constraints
) -> Grant:
    """One flavor for all the resources of each group, as in `assignFlavors`. Raises `Inadmissible`."""
    if uncovered := [name for name in asked if not any(name in group.resources for group in queue.groups)]:
        raise Inadmissible(f"{queue.name} has no quota for {some(uncovered)}; add it to coveredResources")
    parts = [
        _from_group(tree, queue, group, flavors, wanted, pod)
        for group in queue.groups
        if (wanted := {name: size for name, size in asked.items() if name in group.resources})
    ]
    charge = {pair: size for part in parts for pair, size in part.charge.items()}
    return Grant(charge, max((part.borrowing_level for part in parts), default=0))


def shortfall(tree: QuotaTree, queue: ClusterQueue, charge: Charge) -> str | None:
    for (flavor, resource), size in charge.items():
        available, potential = tree.available(queue, (flavor, resource)), tree.potential(queue, (flavor, resource))
        if size > available:
            needed, left, most = (to_quantity(resource, each) for each in (size, available, potential))
            outlook = f"can never have more than {most}" if size > potential else f"has {left} available now"
            return f"it needs {needed} of {resource}, and in {flavor} the queue {outlook}"
    return None


def _from_group(
    tree: QuotaTree,
    queue: ClusterQueue,
    group: ResourceGroup,
    flavors: Mapping[str, Flavor],
    wanted: Mapping[str, int],
    pod: Constraints,
) -> Grant:
    fitting, faults = [], []
    for name in group.flavors:
        charge = {(name, resource): size for resource, size in wanted.items()}
        if fault := _misfit(name, flavors[name], pod) or shortfall(tree, queue, charge):
            faults.append(fault)
        else:
            fitting.append(Grant(charge, _borrowing_level(tree, queue, charge)))
    if not fitting:
        raise Inadmissible("; ".join(faults) or f"{queue.name} lists no flavor for {some(wanted)}")
    return min(fitting, key=lambda each: each.borrowing_level) if queue.avoids_borrowing else fitting[0]


def _misfit(name: str, flavor: Flavor, pod: Constraints) -> str | None:
    if taints := replace(pod, tolerations=pod.tolerations + flavor.tolerations).untolerated(flavor.taints):
        return f"it does not tolerate the taint {taints[0]} of {name}"

    def agrees(requirements: tuple[Requirement, ...]) -> bool:
        return all(each.matches(flavor.labels) for each in requirements if each.key in flavor.labels)

    if not agrees(pod.selector) or (pod.required and not any(agrees(term.expressions) for term in pod.required)):
        return f"the labels of {name} contradict its node selector or affinity"
    return None


def _borrowing_level(tree: QuotaTree, queue: ClusterQueue, charge: Charge) -> int:
    lineage = tree.lineage(queue)
    with tree.trying(queue, charge):
        covering = (next((n for n in lineage if not tree.overdrawn(n, pair)), lineage[-1]) for pair in charge)
        return max(map(tree.height, covering), default=0)
