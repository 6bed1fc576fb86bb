"""Reads selectors, node affinity, taints and tolerations."""

from numaward.kubernetes.documents.fields import Field
from numaward.model.cluster.constraints import Constraints, Labels, Requirement, Taint, Term, Toleration

REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"

_EFFECTS = ("NoSchedule", "PreferNoSchedule", "NoExecute")


def read_constraints(spec: Field) -> Constraints:
    affinity = spec.get("affinity").get("nodeAffinity")
    required = affinity.get(REQUIRED)
    return Constraints(
        node_name=spec.get("nodeName").text(),
        selector=selecting(read_labels(spec.get("nodeSelector"))),
        required=tuple(map(_term, required.get("nodeSelectorTerms").items())) if required.is_set else None,
        preferred=tuple(
            (each.get("weight").integer(1, 100), _term(each.get("preference")))
            for each in affinity.get(PREFERRED).items()
        ),
        tolerations=read_tolerations(spec.get("tolerations")),
    )


def read_labels(labels: Field) -> Labels:
    return {key: value.text() for key, value in labels.entries()}


def selecting(labels: Labels) -> tuple[Requirement, ...]:
    return tuple(Requirement(key, "In", (value,)) for key, value in labels.items())


def read_label_selector(selector: Field) -> tuple[Requirement, ...]:
    return selecting(read_labels(selector.get("matchLabels"))) + _requirements(selector.get("matchExpressions"))


def read_taints(taints: Field) -> tuple[Taint, ...]:
    return tuple(
        Taint(each.get("key").text(), each.get("value").text(), each.get("effect").one_of(*_EFFECTS))
        for each in taints.items()
    )


def read_tolerations(tolerations: Field) -> tuple[Toleration, ...]:
    return tuple(
        Toleration(
            each.get("key").text(),
            each.get("operator").one_of("", "Equal", "Exists") == "Exists",
            each.get("value").text(),
            each.get("effect").one_of("", *_EFFECTS),
        )
        for each in tolerations.items()
    )


def _term(term: Field) -> Term:
    return Term(_requirements(term.get("matchExpressions")), _requirements(term.get("matchFields")))


def _requirements(listed: Field) -> tuple[Requirement, ...]:
    return tuple(
        Requirement(
            each.get("key").required("name a label").text(),
            each.get("operator").one_of("In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt"),
            tuple(value.text() for value in each.get("values").items()),
        )
        for each in listed.items()
    )
