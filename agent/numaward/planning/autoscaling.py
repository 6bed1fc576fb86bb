"""Where a HorizontalPodAutoscaler settles under a constant load that is spread evenly over the replicas."""

import math
from collections.abc import Callable, Mapping, Sequence

from numaward.model.cluster.autoscalers import Autoscaler, Metric, RateLimit
from numaward.model.cluster.plan import Fit, MetricReading, Placement, Scaling
from numaward.model.pod import CPU, Amounts, ContainerKind, Pod
from numaward.model.quantity import Quantity

_TOLERANCE = 0.1

Requests = Mapping[Metric, int | None]  # one pod's, in thousandths; None where the metric fails


def scaling(
    autoscaler: Autoscaler, pod: Pod, replicas: int, load: Amounts, scaled: Callable[[int], Sequence[Placement]]
) -> Scaling:
    """The autoscaler's path and end under `load`, the total use by metric. `scaled` places a number of replicas."""
    requests = {metric: _request(pod, metric) for metric in autoscaler.metrics}
    steps = _steps(autoscaler, requests, replicas, load)
    placed = scaled(autoscaler.max_replicas)
    readings = tuple(
        MetricReading(
            metric,
            load.get(metric.name),
            value=_value(metric, request, load[metric.name].milli, steps[-1])
            if request is not None and metric.name in load and steps[-1]
            else None,
            load_at_max=None if request is None else _load_at_max(autoscaler, metric, request),
            failure=_failure(pod, metric) if request is None else None,
        )
        for metric, request in requests.items()
    )
    return Scaling(autoscaler, bool(load), tuple(steps), readings, _fit(placed[: steps[-1]]), _fit(placed))


def _steps(autoscaler: Autoscaler, requests: Requests, replicas: int, load: Amounts) -> list[int]:
    """The replica counts that the autoscaler passes through. A step can end within the tolerance."""
    steps = {replicas: None}
    while replicas and (following := _step(autoscaler, requests, replicas, load)) != replicas:
        if following in steps:
            # Rounding can make it swing, and the window for scaling down then holds the highest count.
            path = list(steps)
            return path[: path.index(max(path[path.index(following) :])) + 1]
        steps[replicas := following] = None
    return list(steps)


def _step(autoscaler: Autoscaler, requests: Requests, current: int, load: Amounts) -> int:
    """The count that `GetResourceReplicas` proposes and `convertDesiredReplicasWithRules` or `behavior` bounds."""
    if not autoscaler.min_replicas <= current <= autoscaler.max_replicas:
        return min(max(current, autoscaler.min_replicas), autoscaler.max_replicas)
    # A failed metric proposes no change, and so blocks scaling down but not up.
    proposals = [
        current if request is None else _proposal(metric, request, load[metric.name].milli, current)
        for metric, request in requests.items()
        if request is None or metric.name in load
    ]
    wanted = max(proposals, default=current)
    if wanted > current:
        limit = _reach(autoscaler.up, current, 1) if autoscaler.up else max(2 * current, 4)
        return min(wanted, limit, autoscaler.max_replicas)
    return max(wanted, _reach(autoscaler.down, current, -1) if autoscaler.down else 0, autoscaler.min_replicas)


def _reach(limit: RateLimit, current: int, sign: int) -> int:
    rounded = math.ceil if sign > 0 else math.floor
    changes = [*limit.pods, *(abs(rounded(current * (1 + sign * each / 100)) - current) for each in limit.percents)]
    return current + sign * (min if limit.smallest else max)(changes, default=0)


def _proposal(metric: Metric, request: int, load: int, current: int) -> int:
    ratio = _value(metric, request, load, current) / metric.target
    return current if 1 - _TOLERANCE <= ratio <= 1 + _TOLERANCE else math.ceil(ratio * current)


def _value(metric: Metric, request: int, load: int, replicas: int) -> int:
    return 100 * load // (request * replicas) if metric.is_utilization else load // replicas


def _load_at_max(autoscaler: Autoscaler, metric: Metric, request: int) -> Quantity | None:
    """The least load that even one replica fewer would not bear, so that it is reached from any start."""
    if autoscaler.min_replicas == autoscaler.max_replicas or autoscaler.up == RateLimit():
        return None
    fewer = autoscaler.max_replicas - 1
    value = metric.target + metric.target // round(1 / _TOLERANCE) + 1
    load = Quantity(-(-value * request * fewer // 100) if metric.is_utilization else value * fewer)
    return load if metric.resource == CPU else Quantity.of(load.units)


def _request(pod: Pod, metric: Metric) -> int | None:
    if _failure(pod, metric):
        return None
    if pod.resources and metric.resource in pod.resources.requests and not metric.container:
        return pod.resources.requests[metric.resource].milli
    return sum(each.get(metric.resource, Quantity()).milli for each in _measured(pod, metric).values())


def _failure(pod: Pod, metric: Metric) -> str | None:
    measured = _measured(pod, metric)
    if not measured:
        return f"the pod has no running container called {metric.container}"
    if not metric.is_utilization:
        return None
    if pod.resources and metric.resource in pod.resources.requests and not metric.container:
        measured = {"": pod.resources.requests}
    if missing := [name for name, requests in measured.items() if metric.resource not in requests]:
        return f"container {missing[0]} has no request for {metric.resource}"
    return None if any(each[metric.resource] for each in measured.values()) else f"it requests 0 of {metric.resource}"


def _measured(pod: Pod, metric: Metric) -> dict[str, Amounts]:
    lasting = (each for each in pod.containers if each.kind is not ContainerKind.INIT)
    return {each.name: each.resources.requests for each in lasting if metric.container in ("", each.name)}


def _fit(placements: Sequence[Placement]) -> Fit | None:
    if not placements:
        return None
    running = [each for each in placements if each.admitted]
    widths = [[len(c.numa_nodes) for c in each.containers or () if c.numa_nodes] for each in running]
    aligned = sum(max(each, default=0) == 1 for each in widths) if any(widths) else None
    return Fit(len(placements), len(running), aligned, next((p for p in placements if not p.admitted), None))
