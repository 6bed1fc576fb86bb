"""Reads HorizontalPodAutoscalers, of autoscaling/v1 and v2."""

from collections.abc import Iterable

from numaward.kubernetes.documents.fields import Field
from numaward.kubernetes.manifests.objects import name_in, namespace_in
from numaward.kubernetes.manifests.templates import MAX_REPLICAS
from numaward.model.cluster.autoscalers import Autoscaler, Metric, RateLimit
from numaward.model.pod import CPU, PodRef

KIND = "HorizontalPodAutoscaler"

_DEFAULT_UTILIZATION = 80
_DEFAULT_UP, _DEFAULT_DOWN = RateLimit(pods=(4,), percents=(100,)), RateLimit(percents=(100,))
_OF_RESOURCES = {"Resource": "resource", "ContainerResource": "containerResource"}
_OF_OTHERS = {"Pods": "pods", "Object": "object", "External": "external"}


def read_autoscalers(found: Iterable[tuple[str, Field]]) -> tuple[Autoscaler, ...]:
    """The autoscalers among the objects. Of two with one name, the last counts."""
    read = {(namespace_in(each), name_in(each)): _autoscaler(each) for kind, each in found if kind == KIND}
    return tuple(read.values())


def _autoscaler(document: Field) -> Autoscaler:
    spec = document.get("spec")
    target, behavior = spec.get("scaleTargetRef"), spec.get("behavior")
    least = spec.get("minReplicas").integer(1, MAX_REPLICAS) if spec.get("minReplicas").is_set else 1
    metrics, others = [], []
    for entry in spec.get("metrics").items():
        kind = entry.get("type").one_of(*_OF_RESOURCES, *_OF_OTHERS)
        if kind in _OF_RESOURCES:
            metrics.append(_metric(entry.get(_OF_RESOURCES[kind]), kind == "ContainerResource"))
        else:
            others.append(f"{entry.get(_OF_OTHERS[kind]).get('metric').get('name').text()} ({kind})".lstrip())
    if not metrics and not others:
        percent = spec.get("targetCPUUtilizationPercentage")
        metrics.append(Metric(CPU, percent.integer(1) if percent.is_set else _DEFAULT_UTILIZATION))
    return Autoscaler(
        name=name_in(document),
        target_kind=target.get("kind").required("write the workload's kind, such as Deployment").text(),
        target=PodRef(namespace_in(document), target.get("name").required("name the workload").text()),
        min_replicas=least,
        max_replicas=spec.get("maxReplicas").required("say how far it may scale").integer(least, MAX_REPLICAS),
        metrics=tuple(metrics),
        other_metrics=tuple(others),
        up=_rate_limit(behavior.get("scaleUp"), _DEFAULT_UP) if behavior.is_set else None,
        down=_rate_limit(behavior.get("scaleDown"), _DEFAULT_DOWN) if behavior.is_set else None,
    )


def _metric(source: Field, of_container: bool) -> Metric:
    resource = source.get("name").required("name a resource, such as cpu").text()
    container = source.get("container").required("name a container").text() if of_container else ""
    target = source.get("target")
    if (percent := target.get("averageUtilization")).is_set:
        return Metric(resource, percent.integer(1), container=container)
    average = target.get("averageValue").required("give it or averageUtilization, as autoscaling/v2 does")
    if average.quantity().milli <= 0:
        raise average.error("must be above 0; write it like 500m or 1Gi")
    return Metric(resource, average.quantity().milli, is_utilization=False, container=container)


def _rate_limit(rules: Field, default: RateLimit) -> RateLimit:
    choice = rules.get("selectPolicy").one_of("", "Max", "Min", "Disabled")
    policies = [
        (p.get("type").one_of("Pods", "Percent"), p.get("value").integer(1)) for p in rules.get("policies").items()
    ]
    if choice == "Disabled":
        return RateLimit()
    if not policies:
        return RateLimit(default.pods, default.percents, smallest=choice == "Min")
    pods, percents = (tuple(value for kind, value in policies if kind == wanted) for wanted in ("Pods", "Percent"))
    return RateLimit(pods, percents, smallest=choice == "Min")
