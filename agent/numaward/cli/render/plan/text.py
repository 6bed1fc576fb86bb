"""A plan as text: each workload's stages, then the quota trees, then the traps."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import groupby

from rich.console import Group, RenderableType
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from numaward.cli.render.plan.placements import autoscaling_lines, placement_lines, unchecked_lines
from numaward.model.cluster.plan import Edit, Plan, QuotaNode, QuotaVerdict, WorkloadPlan
from numaward.model.cluster.queues import to_quantity
from numaward.model.pod import Amounts
from numaward.model.wording import counted, some
from numaward.placement.refusal import spelled

_STAGES = {
    "defaults": "defaults",
    "limit_range": "LimitRange",
    "runtime_class": "RuntimeClass",
    "autopilot": "Autopilot",
}
_MOST_EDITS = 12  # of one stage


def plan_text(plan: Plan) -> RenderableType:
    ranks = max((each.eviction_rank or 0 for each in plan.workloads), default=0)
    sections: list[RenderableType] = [Group(*gaps)] if (gaps := unchecked_lines(plan.workloads)) else []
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
        stages.add_row("nodes", Group(*placement_lines(planned.placements)))
    if planned.scaling:
        stages.add_row("autoscaler", Group(*autoscaling_lines(planned.scaling)))
    for assumption in admission.assumptions:
        stages.add_row("assumed", Text(assumption, "yellow"))
    if workload.unmodelled:
        stages.add_row("left out", Text(f"{', '.join(workload.unmodelled)}: not modelled", "yellow"))
    return Group(title, Padding.indent(stages, 2))


def _edits(edits: Sequence[Edit]) -> Iterator[Text]:
    """What one rule did to one container shares a line."""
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
    stuck = [str(each.workload.pod.ref) for each in plan.workloads if not each.runs]
    if stuck:
        yield Text(
            f"{len(stuck)} of {counted(len(plan.workloads), 'workload')} would not run: {some(stuck)}.", "bold red"
        )
    else:
        yield Text(f"{counted(len(plan.workloads), 'workload')}; nothing is refused or held.", "bold green")
    if plan.unmodelled:
        yield Text(f"Not modelled: {', '.join(plan.unmodelled)}.", "yellow")
    if plan.passed_over:
        yield Text(f"Passed over: {some((f'{count} {kind}' for kind, count in plan.passed_over.items()), 8)}.", "dim")


def _amounts(amounts: Amounts) -> str:
    return ", ".join(f"{resource} {spelled(resource, size)}" for resource, size in amounts.items() if size)
