"""Puts an explanation together."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from numaward.model.decision import ContainerPlacement, Decision, PlacedPod, invalid_pod
from numaward.model.explanation import Explanation, FixKind, Outlook, PinFault, Share, Supply
from numaward.model.gaps import Gap
from numaward.model.idset import EMPTY, IdSet
from numaward.model.pod import ContainerKind, Pod
from numaward.model.wording import some
from numaward.placement.admission import Admitted, Rejected, admit
from numaward.placement.explain.node_fixes import moving_fix, settings_fixes
from numaward.placement.explain.pinning import pin_faults, pinning_fixes
from numaward.placement.explain.resizing import resizing_fixes
from numaward.placement.explain.supplies import supplies
from numaward.placement.explain.trials import Trials
from numaward.placement.refusal import spelled
from numaward.placement.state import NodeState

_MOST_SHARES_LISTED = 8


def explain(node: NodeState, pod: Pod) -> Explanation:
    """The decision, its causes and fixes. A running pod is judged as if it were recreated. Raises `BudgetExceeded`."""
    running = [ref for ref in node.pods if (ref.namespace, ref.name) == (pod.ref.namespace, pod.ref.name)]
    for ref in running:
        node = node.without_pod(ref)
    outcome, trials = admit(node, pod), Trials()
    if isinstance(outcome, Admitted):
        explanation = _of_admission(node, pod, outcome.decision, trials)
    else:
        explanation = _of_refusal(node, pod, outcome, trials)
    notes = [f"{pod.ref} already runs here, and was judged as if it were recreated."] if running else []
    notes += ["The search for fixes was cut short, so there may be more."] if trials.exhausted else []
    text, version = " ".join([explanation.text, *notes]), node.setup.release.version
    return replace(explanation, text=text, notes=tuple(notes), kubelet_modelled=version)


def of_invalid_pod(message: str, shared_cpus: IdSet) -> Explanation:
    decision = invalid_pod(message, shared_cpus)
    return Explanation(decision, f"The API server would refuse it: {message}.", Outlook.NEVER_HERE)


def of_placed(node: NodeState, pod: Pod, placed: PlacedPod | None, gaps: tuple[Gap, ...]) -> Explanation:
    """The explanation of a pod that runs, from what it holds. `placed` is None if the node does not show that."""
    containers = []
    for each in placed.containers if placed else ():
        places = [block.numa_nodes for block in each.memory] + [device.numa_nodes for device in each.devices]
        containers.append(
            replace(each, numa_nodes=IdSet.union(places) | node.setup.nodes_of(each.cpus or EMPTY) or None)
        )
    decision = Decision(True, node.shared_cpus, tuple(containers), unchecked=gaps)
    if not any(each.cpus for each in containers) and not pin_faults(pod, node.setup.policy):
        return Explanation(decision, "Admitted, and no exclusive CPUs of its own were seen.")
    return _of_admission(node, pod, decision, Trials())


def _of_admission(node: NodeState, pod: Pod, decision: Decision, trials: Trials) -> Explanation:
    faults = pin_faults(pod, node.setup.policy)
    pinned = [each for each in decision.containers if each.cpus]
    lasting = [each for each in pinned if each.kind is not ContainerKind.INIT]
    if not lasting:
        text = f"Admitted, but not pinned: {_listed(faults)}."
        return Explanation(decision, text, pin_faults=faults, fixes=tuple(pinning_fixes(node, pod, trials)))
    text = f"Admitted and pinned: {'; '.join(map(_where, pinned))}."
    if faults:
        text += f" The rest runs in the shared pool: {_listed(faults)}."
    return Explanation(decision, text, pin_faults=faults)


def _of_refusal(node: NodeState, pod: Pod, rejected: Rejected, trials: Trials) -> Explanation:
    decision, table = rejected.decision, supplies(rejected)
    assert decision.cause, "every refusal carries its cause"
    fits_when_empty = isinstance(admit(node.emptied(), pod), Admitted)
    # The searches share one budget, so the cheapest go first.
    settings = list(settings_fixes(node, pod, trials))
    moves = list(moving_fix(node, pod, table, trials))
    mild, drastic = resizing_fixes(node, pod, decision.cause, trials)
    fixes = (*mild, *moves, *settings, *drastic)
    sentences = [f"Rejected with {decision.reason}: {decision.message}."]
    sentences += [_stock_sentence(supply) for supply in table if supply.blocked and supply.shares]
    if fits_when_empty or any(fix.kind is FixKind.MOVE_PODS for fix in fixes):
        outlook = Outlook.NOT_NOW
        sentences.append("Not now: this is temporary, as the pod fits once others have left.")
    else:
        outlook = Outlook.NEVER_HERE
        sentences.append("Never here: with these settings, not even the empty node would admit it.")
    return Explanation(decision, " ".join(sentences), outlook, table, fixes=fixes)


def _stock_sentence(supply: Supply) -> str:
    def described(share: Share) -> str:
        place = "the node" if share.numa_nodes is None else f"NUMA node {share.numa_nodes or 'unknown'}"
        held = f" (held by {some(holding.pod for holding in share.holders)})" if share.holders else ""
        return (
            f"{place} has {spelled(supply.resource, share.free)} of {spelled(supply.resource, share.total)} free{held}"
        )

    richest = sorted(supply.shares, key=lambda share: share.free, reverse=True)[:_MOST_SHARES_LISTED]
    return (
        f"Blocked by {supply.resource}: {', '.join(described(share) for share in supply.shares if share in richest)}."
    )


def _where(container: ContainerPlacement) -> str:
    where = "across NUMA nodes" if container.numa_nodes and len(container.numa_nodes) > 1 else "on NUMA node"
    return f"{container.name} gets CPUs {container.cpus} {where} {container.numa_nodes}"


def _listed(faults: Sequence[PinFault]) -> str:
    return "; ".join(f"{fault.message} ({fault.field})" for fault in faults)
