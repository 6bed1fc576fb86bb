"""A workload's replicas and its autoscaler, as lines of text that stay few however many replicas there are."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence

from rich.text import Text

from numaward.model.cluster.plan import Fit, MetricReading, Placement, Scaling, WorkloadPlan
from numaward.model.decision import ContainerPlacement
from numaward.model.pod import ContainerKind
from numaward.model.quantity import Quantity
from numaward.model.wording import counted, plural, some
from numaward.placement.refusal import spelled

_MOST_LINES = 6  # of one sort


def unchecked_lines(workloads: Sequence[WorkloadPlan]) -> list[Text]:
    """Each gap once, since most are a node's and would repeat for every workload."""
    placements = [each for planned in workloads for each in planned.placements or ()]
    gaps = dict.fromkeys(gap for each in placements for gap in each.unchecked)
    return _few([Text.assemble(("Not checked: ", "yellow"), str(gap)) for gap in gaps])


def placement_lines(placements: Sequence[Placement]) -> Iterator[Text]:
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
    if any(each.score is not None for each in failures):
        yield Text("a refused pod holds nothing, so later pods and replacements are scored as before", "dim")
    if any(each.ties for each in running):
        yield Text("some nodes scored the same: the first by name was taken, and the scheduler takes any", "dim")


def autoscaling_lines(scaling: Scaling) -> Iterator[Text]:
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
    yield Text(f"{autoscaler.name}, {autoscaler.least} to {autoscaler.most}: {outcome}")
    yield from (_metric(each, scaling) for each in scaling.metrics)
    if autoscaler.other_metrics:
        yield Text(f"cannot be known, and may ask for more: {some(autoscaler.other_metrics)}", "yellow")
    if scaling.fit and (scaling.loaded or steps[1:]) and scaling.fit != scaling.fit_at_max:
        yield from _fit(f"at {scaling.fit.replicas}", scaling.fit)
    if scaling.fit_at_max:
        yield from _fit(f"at maxReplicas, {autoscaler.most}", scaling.fit_at_max)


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
            f"reaches {scaling.autoscaler.most} from a load of {spelled(metric.resource, reading.load_at_max)}"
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
