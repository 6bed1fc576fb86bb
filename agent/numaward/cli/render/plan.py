"""A plan as text: each workload's stages, then the quota trees, then the traps. Replicas share lines."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import groupby

from rich.console import Group, RenderableType
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from numaward.model.cluster.plan import (
    Edit,
    Fit,
    MetricReading,
    Placement,
    Plan,
    QuotaNode,
    QuotaVerdict,
    Scaling,
    WorkloadPlan,
)
from numaward.model.cluster.queues import to_quantity
from numaward.model.decision import UNDECIDED, ContainerPlacement
from numaward.model.pod import Amounts, ContainerKind
from numaward.model.quantity import Quantity
from numaward.model.wording import counted, plural, some
from numaward.placement.refusal import spelled

_STAGES = {
    "defaults": "defaults",
    "limit_range": "LimitRange",
    "runtime_class": "RuntimeClass",
    "autopilot": "Autopilot",
}
_MOST_EDITS = 12  # of one stage

_MOST_LINES = 6  # of one sort


def plan_text(plan: Plan) -> RenderableType:
    ranks = max((each.eviction_rank or 0 for each in plan.workloads), default=0)
    sections: list[RenderableType] = [Group(*gaps)] if (gaps := _unchecked_lines(plan.workloads)) else []
    sections += [_workload(each, ranks) for each in plan.workloads]
    if plan.quota_trees:
        sections.append(_quota_table(plan.quota_trees))
    if trapped := [(each.workload.pod.ref, trap) for each in plan.workloads for trap in each.traps]:
        lines = (Padding.indent(Text.assemble((f"{ref}: ", "bold"), f"{trap.message}."), 2) for ref, trap in trapped)
        sections.append(Group(Text("Latency traps", "bold yellow"), *lines))
    sections.append(Group(*_summary(plan)))
    return Group(*[part for section in sections for part in (section, "")][:-1])


def _workload(planned: WorkloadPlan, ranks: int) -> RenderableType:
    workload, admission = planned.workload, planned.admission
    count = "on each node" if workload.replicas is None else counted(workload.replicas, "pod")
    title = Text.assemble(f"{workload.kind} ", (str(workload.pod.ref), "bold"), (f"  {count}", "dim"))
    stages = Table.grid(padding=(0, 2, 0, 0))
    stages.add_column(style="dim", no_wrap=True, min_width=10)
    stages.add_column(overflow="fold")
    for stage, edits in groupby(admission.edits, lambda edit: edit.stage):
        stages.add_row(_STAGES[stage], Group(*_edits(list(edits))))
    if admission.reason:
        stages.add_row("API server", Text.assemble((f"refused ({admission.reason}): ", "red"), str(admission.message)))
    else:
        requests = _amounts(admission.pod.effective_request) or "nothing"
        stages.add_row(
            "API server", Text.assemble(("admitted", "green"), f" as {admission.pod.qos}; requests {requests}")
        )
        if danger := _memory_pressure(planned, ranks):
            stages.add_row("pressure", danger)
    if planned.quota:
        stages.add_row("Kueue", _quota(planned.quota))
    if planned.placements is not None and workload.replicas != 0:
        stages.add_row("nodes", Group(*_placement_lines(planned.placements)))
    if planned.scaling:
        stages.add_row("autoscaler", Group(*_autoscaling_lines(planned.scaling)))
    for assumption in admission.assumptions:
        stages.add_row("assumed", Text(assumption, "yellow"))
    if workload.unmodelled:
        stages.add_row("left out", Text(f"{', '.join(workload.unmodelled)}: not modelled", "yellow"))
    return Group(title, Padding.indent(stages, 2))


def _edits(edits: Sequence[Edit]) -> Iterator[Text]:
    """A line for each rule's changes to one container."""
    lines = [(key, list(alike)) for key, alike in groupby(edits, lambda edit: (edit.container, edit.rule))]
    for (container, rule), alike in lines[:_MOST_EDITS]:
        changes = (f"{e.field} {e.after}" if e.before is None else f"{e.field} {e.before} → {e.after}" for e in alike)
        yield Text.assemble(f"{container or 'the pod'}: ", (", ".join(changes), "cyan"), (f" ({rule})", "dim"))
    if lines[_MOST_EDITS:]:
        yield Text(f"and {len(lines) - _MOST_EDITS} more (see -o json)", "dim")


def _memory_pressure(planned: WorkloadPlan, ranks: int) -> str:
    everywhere = (planned.oom_scores, *planned.oom_scores_by_node.values())
    scores = sorted({score for each in everywhere for score in each.values() if score is not None})
    parts = [f"OOM score {' to '.join(map(str, dict.fromkeys((scores[0], scores[-1]))))}"] if scores else []
    if planned.eviction_rank is None:
        parts.append("never evicted")
    elif ranks > 1:
        parts.append(f"place {planned.eviction_rank} of {ranks} in the order of eviction")
    return "; ".join(parts)


def _quota(verdict: QuotaVerdict) -> Text:
    if not verdict.admitted:
        return Text.assemble(("waits: ", "red"), str(verdict.message))
    flavors = f" in {', '.join(dict.fromkeys(verdict.flavors.values()))}" if verdict.flavors else ""
    charge = f" by {verdict.queue}{', borrowing' * verdict.borrowed}; charged {_amounts(verdict.charged) or 'nothing'}"
    return Text.assemble(("admitted", "green"), charge, flavors)


def _quota_table(roots: Sequence[QuotaNode]) -> Table:
    table = Table(box=None, header_style="dim", pad_edge=False)
    for title in ("Quota", "resource"):
        table.add_column(title, overflow="fold")
    for title in ("quota", "used", "then", "share"):
        table.add_column(title, justify="right", no_wrap=True)

    def add(node: QuotaNode, branch: str, trunk: str) -> None:
        name = Text.assemble((branch, "dim"), (node.name, "" if node.is_queue else "bold"))
        below = Text(trunk + "│" * bool(node.children), "dim")
        flavors = {flavor for flavor, _ in node.figures}
        share = " → ".join(dict.fromkeys(_share(each) for each in (node.share, node.share_after)))
        if not node.figures:
            table.add_row(name, Text(f"inactive: {node.inactive}" if node.inactive else "", "red"))
        for row, ((flavor, resource), each) in enumerate(node.figures.items()):
            total, used, after = (
                spelled(resource, to_quantity(resource, n)) for n in (each.total, each.used, each.used_after)
            )
            label = f"{resource} in {flavor}" if len(flavors) > 1 else resource
            then = Text(after, "yellow" if each.used_after > each.total else "")
            table.add_row(below if row else name, label, total, used, then, "" if row else share)
        for child in node.children:
            last = child is node.children[-1]
            add(child, trunk + ("└ " if last else "├ "), trunk + ("  " if last else "│ "))

    for root in roots:
        add(root, "", "")
    return table


def _share(share: int | None) -> str:
    return "" if share is None else "∞" if share >= 2**63 - 1 else str(share)


def _summary(plan: Plan) -> Iterator[Text]:
    total = counted(len(plan.workloads), "workload")
    undecided = [str(each.workload.pod.ref) for each in plan.workloads if each.undecided]
    stuck = [str(each.workload.pod.ref) for each in plan.workloads if not (each.runs or each.undecided)]
    if stuck:
        yield Text(f"{len(stuck)} of {total} would not run: {some(stuck)}.", "bold red")
    if undecided:
        yield Text(f"Cannot tell whether {len(undecided)} of {total} would run: {some(undecided)}.", "bold yellow")
    if not (stuck or undecided):
        yield Text(f"{total}; nothing is refused or held.", "bold green")
    if plan.unmodelled:
        yield Text(f"Not modelled: {', '.join(plan.unmodelled)}.", "yellow")
    if plan.passed_over:
        yield Text(f"Passed over: {some((f'{count} {kind}' for kind, count in plan.passed_over.items()), 8)}.", "dim")


def _amounts(amounts: Amounts) -> str:
    return ", ".join(f"{resource} {spelled(resource, size)}" for resource, size in amounts.items() if size)


def _unchecked_lines(workloads: Sequence[WorkloadPlan]) -> list[Text]:
    """A line for each distinct gap. Most are a node's, and would otherwise repeat for every workload."""
    placements = [each for planned in workloads for each in planned.placements or ()]
    gaps = dict.fromkeys(gap for each in placements for gap in each.unchecked)
    return _few([Text.assemble(("Not checked: ", "yellow"), str(gap)) for gap in gaps])


def _placement_lines(placements: Sequence[Placement]) -> Iterator[Text]:
    if not placements:
        yield Text("no node is eligible, so it makes no pod", "yellow")
    running = [each for each in placements if each.admitted]
    pinned = [each for each in running if _holdings(each)]
    yield from _few([Text.assemble((str(each.node), "green"), f": {_holdings(each)}") for each in pinned])
    for known, where in ((True, "in the shared pool"), (False, "CPUs unknown")):
        nodes = Counter(p.node for p in running if (p.containers is not None) == known and not _holdings(p))
        if nodes:
            spread = some((f"{count} on {node}" for node, count in nodes.most_common()), _MOST_LINES)
            yield Text.assemble((spread, "green"), f"; {where}")
    failures = [each for each in placements if not each.admitted]
    alike = Counter(
        Placement(p.node, False, p.reason, p.message, score=p.score, ties=p.ties, alternative=p.alternative)
        for p in failures
    )
    yield from _few([_failure(each, counted(count, "pod")) for each, count in alike.items()])
    if any(each.score is not None and each.reason != UNDECIDED for each in failures):
        yield Text("a refused pod holds nothing, so later pods and replacements are scored as before", "dim")
    if any(each.ties for each in running):
        yield Text("some nodes scored the same: the first by name was taken, and the scheduler takes any", "dim")


def _autoscaling_lines(scaling: Scaling) -> Iterator[Text]:
    autoscaler, steps = scaling.autoscaler, scaling.steps
    shown = [*steps[:3], "…", steps[-1]] if len(steps) > _MOST_LINES else steps
    path = f" ({' → '.join(map(str, shown))})" if steps[1:] else ""
    if not steps[0]:
        outcome = "leaves a workload at 0 replicas alone"
    elif scaling.loaded:
        outcome = f"settles at {counted(steps[-1], 'replica')}{path}"
    else:
        outcome = f"for the count that it settles at, add --load {autoscaler.target}{_suffix(scaling)}=QUANTITY"
        outcome = outcome if scaling.metrics else "no load tells its count"
    yield Text(f"{autoscaler.name}, {autoscaler.min_replicas} to {autoscaler.max_replicas}: {outcome}")
    yield from (_metric(each, scaling) for each in scaling.metrics)
    if autoscaler.other_metrics:
        yield Text(f"cannot be known, and may ask for more: {some(autoscaler.other_metrics)}", "yellow")
    if scaling.fit and (scaling.loaded or steps[1:]) and scaling.fit != scaling.fit_at_max:
        yield from _fit(f"at {scaling.fit.replicas}", scaling.fit)
    if scaling.fit_at_max:
        yield from _fit(f"at maxReplicas, {autoscaler.max_replicas}", scaling.fit_at_max)


def _holdings(placement: Placement) -> str:
    def held(container: ContainerPlacement) -> str:
        parts = [f"CPUs {container.cpus}" if container.cpus else "shared CPUs", *(d.id for d in container.devices)]
        nodes = container.numa_nodes
        return f"{container.name} {', '.join(parts)}" + (
            f" on {plural(len(nodes), 'NUMA node')} {nodes}" if nodes else ""
        )

    lasting = [each for each in placement.containers or () if each.kind is not ContainerKind.INIT]
    return "; ".join(held(each) for each in lasting if each.numa_nodes or each.devices)


def _failure(placement: Placement, subject: str) -> Text:
    if placement.node is None:
        return Text.assemble((f"{subject} Pending: ", "red"), str(placement.message))
    if placement.reason == UNDECIDED:
        return Text.assemble((f"{subject} on {placement.node}, cannot tell: ", "yellow"), f"{placement.message}.")
    line = Text.assemble(
        (f"{subject} refused by {placement.node} ({placement.reason}): ", "red"), f"{placement.message}."
    )
    if placement.alternative:
        choice = f"may choose {placement.node}, in a tie" if placement.ties else f"chooses {placement.node}"
        line.append(f" The scheduler {choice}, although {placement.alternative} would admit it.", "bold")
    elif placement.score is not None:
        line.append(" No other node is known to admit it.")
    return line


def _suffix(scaling: Scaling) -> str:
    names = [each.metric.name for each in scaling.metrics]
    return "" if "cpu" in names or not names else f":{names[0]}"


def _metric(reading: MetricReading, scaling: Scaling) -> Text:
    metric = reading.metric

    def figure(value: int) -> str:
        return f"{value}%" if metric.is_utilization else spelled(metric.resource, Quantity(value))

    if reading.failure:
        return Text(f"{metric.name} fails, which also blocks scaling down: {reading.failure}", "red")
    parts = [f"{metric.name}: target {figure(metric.target)}"]
    if reading.value is not None:
        parts.append(f"then at {figure(reading.value)}")
    elif scaling.loaded and reading.load is None:
        parts.append("left out, since it has no --load")
    if reading.load_at_max is not None:
        parts.append(
            f"reaches {scaling.autoscaler.max_replicas} from a load of {spelled(metric.resource, reading.load_at_max)}"
        )
    return Text("; ".join(parts))


def _fit(label: str, fit: Fit) -> Iterator[Text]:
    verdict = f"only {fit.running} would run" if fit.first_failure else "all run"
    if fit.aligned is not None:
        verdict += ", all aligned" if fit.aligned == fit.running else f", {fit.aligned} of them aligned"
    good = not fit.first_failure and fit.aligned in (None, fit.replicas)
    yield Text.assemble(f"{label}: ", (verdict, "green" if good else "yellow"))
    if fit.first_failure:
        yield _failure(fit.first_failure, "the next is")


def _few(lines: list[Text]) -> list[Text]:
    rest = len(lines) - _MOST_LINES
    return [*lines[:_MOST_LINES], Text(f"and {rest} more (see -o json)", "dim")] if rest > 1 else lines
