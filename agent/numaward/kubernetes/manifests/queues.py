"""Reads Kueue's objects, in v1beta1 and v1beta2."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence

from numaward.kubernetes.documents.fields import Field
from numaward.kubernetes.manifests.constraints import read_label_selector, read_labels, read_taints, read_tolerations
from numaward.kubernetes.manifests.objects import name_in, namespace_in
from numaward.model.cluster.queues import (
    ClusterQueue,
    Cohort,
    Flavor,
    LocalQueue,
    Pair,
    Queues,
    Quota,
    ResourceGroup,
    to_count,
)

KINDS = ("ClusterQueue", "Cohort", "ResourceFlavor", "LocalQueue", "WorkloadPriorityClass", "Configuration")
MAX_DEPTH = 100  # of the tree of cohorts

_LIMITS = ("borrowingLimit", "lendingLimit")


def read_queues(by_kind: Mapping[str, Sequence[Field]]) -> Queues:
    """Kueue's queues, cohorts, flavors and priorities. Raises InputError for an object that Kueue would refuse."""

    def named(kind: str) -> dict[str, Field]:
        return {name_in(each): each for each in by_kind.get(kind, ())}

    cohorts = {name: _cohort(name, each.get("spec")) for name, each in named("Cohort").items()}
    for name, document in named("Cohort").items():
        above = {name}
        while name in cohorts and (name := cohorts[name].parent) not in above:
            above.add(name)
            if len(above) > MAX_DEPTH:
                raise document.error(f"lies over the limit of {MAX_DEPTH} cohorts deep; flatten the tree")
    return Queues(
        cluster_queues={name: _cluster_queue(name, each) for name, each in named("ClusterQueue").items()},
        cohorts=cohorts,
        flavors={name: _flavor(each.get("spec")) for name, each in named("ResourceFlavor").items()},
        local_queues={
            (namespace_in(each), name_in(each)): LocalQueue(each.get("spec").get("clusterQueue").text(), _held(each))
            for each in by_kind.get("LocalQueue", ())
        },
        priorities={name: read_priority(each) for name, each in named("WorkloadPriorityClass").items()},
        fair_sharing=any(map(_shares_fairly, by_kind.get("Configuration", ()))),
    )


def read_priority(priority_class: Field) -> int:
    return priority_class.get("value").integer(lowest=-(2**31))


def _cohort(name: str, spec: Field) -> Cohort:
    parent = spec.get("parentName").text() or spec.get("parent").text()
    return Cohort(name, parent, _quotas(spec, parent, is_queue=False), _weight(spec))


def _cluster_queue(name: str, document: Field) -> ClusterQueue:
    spec, status = document.get("spec"), document.get("status")
    cohort, selector = spec.get("cohortName").text() or spec.get("cohort").text(), spec.get("namespaceSelector")
    when_can_borrow = spec.get("flavorFungibility").get("whenCanBorrow")
    return ClusterQueue(
        name,
        cohort,
        _quotas(spec, cohort, is_queue=True),
        _weight(spec),
        groups=tuple(
            ResourceGroup(_covered(group), tuple(_names(group.get("flavors").items())))
            for group in spec.get("resourceGroups").items()
        ),
        namespaces=read_label_selector(selector) if selector.is_set else None,
        strict_fifo=spec.get("queueingStrategy").one_of("", "BestEffortFIFO", "StrictFIFO") == "StrictFIFO",
        avoids_borrowing=when_can_borrow.one_of("", "Borrow", "MayStopSearch", "TryNextFlavor") == "TryNextFlavor",
        held=_held(document),
        usage={
            (flavor.get("name").text(), resource := each.get("name").text()): _count(resource, each.get("total"))
            for flavor in status.get("flavorsReservation").items()
            for each in flavor.get("resources").items()
        },
    )


def _quotas(spec: Field, parent: str, is_queue: bool) -> dict[Pair, Quota]:
    quotas, seen = {}, set()
    for group in spec.get("resourceGroups").items():
        covered, flavors = _covered(group), group.get("flavors").items()
        for listed in (*(("resource", name) for name in covered), *(("flavor", name) for name in _names(flavors))):
            if listed in seen:
                raise group.error(f"the {' '.join(listed)} is listed twice; keep it in one group, once")
            seen.add(listed)
        for flavor in flavors:
            resources = flavor.get("resources").items()
            if tuple(_names(resources)) != covered:
                raise flavor.get("resources").error(
                    "must match coveredResources; list the same names in the same order"
                )
            for resource, each in zip(covered, resources, strict=True):
                quotas[flavor.get("name").text(), resource] = _quota(resource, each, parent, is_queue)
    return quotas


def _quota(resource: str, entry: Field, parent: str, is_queue: bool) -> Quota:
    entry.allow_only("name", "nominalQuota", *_LIMITS)
    limits = [_count(resource, entry.get(key)) if entry.get(key).is_set else None for key in _LIMITS]
    quota = Quota(_count(resource, entry.get("nominalQuota").required("give it, if only as 0")), *limits)
    if limits != [None, None] and not parent:
        raise entry.error("limits on borrowing and lending need a cohort above; name one, or remove them")
    if is_queue and (quota.lending_limit or 0) > quota.nominal:
        raise entry.get("lendingLimit").error("is above nominalQuota; lower it")
    return quota


def _count(resource: str, size: Field) -> int:
    if size.quantity().milli < 0:
        raise size.error("is negative; write 0 or more")
    return to_count(resource, size.quantity())


def _weight(spec: Field) -> float:
    weight = spec.get("fairSharing").get("weight")
    return _count("cpu", weight) / 1000 if weight.is_set else 1


def _flavor(spec: Field) -> Flavor:
    return Flavor(
        read_labels(spec.get("nodeLabels")),
        read_taints(spec.get("nodeTaints")),
        read_tolerations(spec.get("tolerations")),
    )


def _held(document: Field) -> bool:
    return document.get("spec").get("stopPolicy").one_of("", "None", "Hold", "HoldAndDrain").startswith("Hold")


def _shares_fairly(configuration: Field) -> bool:
    block = configuration.get("fairSharing")
    return block.is_set and block.get("enable").boolean(not configuration.get("apiVersion").text().endswith("beta1"))


def _covered(group: Field) -> tuple[str, ...]:
    return tuple(each.text() for each in group.get("coveredResources").items())


def _names(items: Iterable[Field]) -> list[str]:
    return [each.get("name").required("name it").text() for each in items]
