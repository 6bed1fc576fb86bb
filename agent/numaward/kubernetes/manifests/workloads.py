"""Sorts the objects that `plan` is given into workloads, and what decides their fate."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence

from numaward.kubernetes.documents.fields import Field, shortened
from numaward.kubernetes.manifests import queues
from numaward.kubernetes.manifests.constraints import PREFERRED, REQUIRED, read_constraints, read_labels
from numaward.kubernetes.manifests.limit_ranges import read_bounds
from numaward.kubernetes.manifests.objects import SPEC_PATHS, WorkloadManifest, name_in, namespace_in, workloads
from numaward.kubernetes.manifests.resizes import as_scheduled
from numaward.kubernetes.manifests.templates import KINDS, count, holds_containers, job_pods
from numaward.kubernetes.manifests.unchecked import CRITICAL_PRIORITIES, host_ports, kubelet_checks
from numaward.model.cluster.queues import QUEUE_LABEL
from numaward.model.cluster.workloads import LimitRangeItem, Manifests, RuntimeClass, Workload

_WORKLOAD_KINDS = SPEC_PATHS.keys() - {"PodTemplate"}  # a template alone makes no pod
_SETTING_KINDS = ("LimitRange", "RuntimeClass", "PriorityClass", "Namespace")
_UNMODELLED_KINDS = {
    "MutatingWebhookConfiguration": "admission webhooks",
    "ValidatingWebhookConfiguration": "admission webhooks",
    "MutatingAdmissionPolicy": "admission policies",
    "ValidatingAdmissionPolicy": "admission policies",
    "ResourceQuota": "ResourceQuotas",
    "VerticalPodAutoscaler": "vertical autoscaling",
    "PriorityClass": "preemption",
}
_LOCAL_VOLUMES = {"name", "configMap", "secret", "emptyDir", "projected", "downwardAPI", "hostPath"}


def qualified(found: Iterable[tuple[str, Field]]) -> list[tuple[str, Field]]:
    """The objects, with the API group added to another project's kind of a known name, such as Volcano's Job."""

    def name(kind: str, document: Field) -> str:
        group = document.get("apiVersion").text().rpartition("/")[0]
        if kind in queues.KINDS:
            foreign = group and "kueue" not in group
        else:
            foreign = kind in (*_WORKLOAD_KINDS, *_SETTING_KINDS, "Node") and "." in group.removesuffix(".k8s.io")
        return f"{kind}.{group}" if foreign else kind

    return [(name(kind, document), document) for kind, document in found]


def read_manifests(found: Sequence[tuple[str, Field]], read_elsewhere: Sequence[str] = ()) -> Manifests:
    """The input of a plan. The kinds in `read_elsewhere` have another reader, and do not count as passed over."""
    found = qualified(found)
    by_kind: defaultdict[str, list[Field]] = defaultdict(list)
    for kind, document in found:
        by_kind[kind].append(document)
    planned = _planned(found)
    used = Counter({id(each.document): each.kind for each in planned}.values())
    used.update({kind: len(by_kind[kind]) for kind in (*_SETTING_KINDS, *queues.KINDS, *read_elsewhere)})
    bounds: defaultdict[str, tuple[LimitRangeItem, ...]] = defaultdict(tuple)
    for document in sorted(by_kind["LimitRange"], key=name_in):
        bounds[namespace_in(document)] += tuple(read_bounds(document))
    return Manifests(
        workloads=tuple(map(_workload, planned)),
        bounds=dict(bounds),
        runtime_classes={name_in(each): _runtime_class(each) for each in by_kind["RuntimeClass"]},
        priorities=_priorities(by_kind["PriorityClass"]),
        namespace_labels={
            name_in(each): read_labels(each.get("metadata").get("labels")) for each in by_kind["Namespace"]
        },
        queues=queues.read_queues(by_kind),
        unmodelled=tuple(dict.fromkeys((*_unmodelled_objects(by_kind), *_unread_pods(found)))),
        passed_over=dict(Counter(kind for kind, _ in found) - used),
    )


def read_admission_rules(found: Sequence[tuple[str, Field]]) -> Manifests:
    """The objects that can change or refuse a pod before it reaches a node."""
    kinds = {"LimitRange", "RuntimeClass", *_UNMODELLED_KINDS} - {"PriorityClass"}
    return read_manifests([each for each in found if each[0] in kinds])


def _unread_pods(found: Sequence[tuple[str, Field]]) -> Iterator[str]:
    """The objects that make pods in a way that is not known."""
    read = {
        id(each.document)
        for each in workloads(each for each in found if each[0] in (*KINDS, "Deployment", "ReplicaSet"))
    }
    for kind, document in found:
        if kind not in SPEC_PATHS and id(document) not in read and (kind in KINDS or holds_containers(document)):
            yield shortened(f"the pods of {kind} {document.get('metadata').get('name').text()}".strip())


def _planned(found: Sequence[tuple[str, Field]]) -> list[WorkloadManifest]:
    """The workloads to plan, oldest first, without finished ones and those that another workload makes."""
    known = workloads(each for each in found if each[0] in _WORKLOAD_KINDS or each[0] in KINDS)
    everything = [each for each in known if each.made or each.kind in _WORKLOAD_KINDS]

    def key(workload: WorkloadManifest) -> tuple[str, str, str]:
        return workload.kind, workload.ref.namespace, workload.document.get("metadata").get("name").text()

    present = {key(each): each.document for each in everything}

    def is_planned(workload: WorkloadManifest) -> bool:
        owners = workload.document.get("metadata").get("ownerReferences").items()
        made = any((o.get("kind").text(), workload.ref.namespace, o.get("name").text()) in present for o in owners)
        # Of two with one name the last counts, as for `kubectl apply`. A generateName makes a new object each time.
        named = workload.document.get("metadata").get("name").text()
        replaced = named and present[key(workload)] is not workload.document
        return not (made or replaced or _has_finished(workload.document.get("status")))

    def age(workload: WorkloadManifest) -> tuple[bool, str]:
        created = workload.document.get("metadata").get("creationTimestamp").text()
        return not created, created

    return sorted(filter(is_planned, everything), key=age)


def _has_finished(status: Field) -> bool:
    """Whether a pod or Job has ended. A Job that fails gets no completionTime, only a condition."""
    holding = [c.get("type").text() for c in status.get("conditions").items() if c.get("status").text() == "True"]
    ended = {status.get("phase").text(), *holding} & {"Succeeded", "Failed", "Complete", "Completed"}
    return bool(ended) or status.get("completionTime").is_set


def _workload(found: WorkloadManifest) -> Workload:
    kind, document, spec = found.kind, found.document, found.spec
    owner = document.get("spec").get("jobTemplate") if kind == "CronJob" else document
    template = document if kind == "Pod" else owner.get("spec").get("template")
    template = found.made.template if found.made else template
    status, written = document.get("status"), found.as_written()
    pod = as_scheduled(written, status) if found.status else written
    resized = "it is being resized, so it is charged by its status as well as its spec"
    return Workload(
        kind=kind,
        pod=pod,
        replicas=found.made.replicas if found.made else _replicas(kind, owner.get("spec")),
        labels=read_labels(owner.get("metadata").get("labels")),
        annotations=read_labels(template.get("metadata").get("annotations")),
        constraints=read_constraints(spec),
        anti_affinity=bool(spec.get("affinity").get("podAntiAffinity").get(REQUIRED).items()),
        priority_class=spec.get("priorityClassName").text(),
        priority=spec.get("priority").integer(lowest=-(2**31)) if spec.get("priority").is_set else None,
        runtime_class=spec.get("runtimeClassName").text(),
        started=status.get("startTime").is_set or status.get("phase").text() == "Running",
        unmodelled=tuple(
            dict.fromkeys((*_unmodelled_fields(owner, spec), *(found.made.unmodelled if found.made else ())))
        ),
        assumptions=() if pod is written else (resized,),
    )


def _replicas(kind: str, spec: Field) -> int | None:
    if kind in ("Job", "CronJob"):
        return job_pods(spec)
    return None if kind == "DaemonSet" else count(spec, "replicas")


def _runtime_class(document: Field) -> RuntimeClass:
    return RuntimeClass(
        document.get("overhead").get("podFixed").amounts(), read_constraints(document.get("scheduling"))
    )


def _priorities(classes: Sequence[Field]) -> dict[str, int]:
    defaults = [queues.read_priority(each) for each in classes if each.get("globalDefault").boolean()]
    named = {name_in(each): queues.read_priority(each) for each in classes}
    return CRITICAL_PRIORITIES | named | {"": min(defaults, default=0)}


def _unmodelled_objects(by_kind: Mapping[str, Sequence[Field]]) -> Iterator[str]:
    yield from (what for kind, what in _UNMODELLED_KINDS.items() if by_kind.get(kind))
    for spec in (queue.get("spec") for queue in by_kind.get("ClusterQueue", ())):
        policies = [spec.get("preemption").get(key).text() for key in ("withinClusterQueue", "reclaimWithinCohort")]
        if set(policies) - {"", "Never"}:
            yield "preemption by Kueue"
        if spec.get("admissionChecks").is_set or spec.get("admissionChecksStrategy").is_set:
            yield "Kueue's admission checks"
    if any(flavor.get("spec").get("topologyName").is_set for flavor in by_kind.get("ResourceFlavor", ())):
        yield "Kueue's topology-aware scheduling"


def _unmodelled_fields(owner: Field, spec: Field) -> Iterator[str]:
    if owner.get("metadata").get("annotations").get("kueue.x-k8s.io/job-min-parallelism").is_set:
        yield "Kueue's partial admission"
    if owner.get("spec").get("suspend").boolean() and not owner.get("metadata").get("labels").get(QUEUE_LABEL).is_set:
        yield "suspension without Kueue"
    if owner.get("spec").get("volumeClaimTemplates").items() or any(
        v.mapping().keys() - _LOCAL_VOLUMES for v in spec.get("volumes").items()
    ):
        yield "volumes"
    for key, what in (("podAffinity", "pod affinity"), ("podAntiAffinity", "pod anti-affinity")):
        if any(spec.get("affinity").get(key).get(when).items() for when in (REQUIRED, PREFERRED)):
            yield what
    for key, what in (
        ("topologySpreadConstraints", "topology spread"),
        ("resourceClaims", "dynamic resource allocation"),
        ("schedulingGates", "scheduling gates"),
    ):
        if spec.get(key).items():
            yield what
    if host_ports(spec):
        yield "host ports"
    yield from kubelet_checks(spec)
    if spec.get("schedulerName").text() not in ("", "default-scheduler"):
        yield "another scheduler"
    if spec.get("priorityClassName").is_set:
        yield "preemption"
