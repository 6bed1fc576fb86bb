"""Asks a node about manifests, and adds what only they show, so that an agent and a root answer alike."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from numaward.kubernetes.documents.fields import Field
from numaward.kubernetes.manifests.objects import Chosen, WorkloadManifest
from numaward.kubernetes.manifests.pod_validation import first_fault
from numaward.kubernetes.manifests.resizes import as_allocated
from numaward.kubernetes.manifests.unchecked import is_critical, unchecked_fields
from numaward.kubernetes.manifests.workloads import read_admission_rules
from numaward.model.cluster.workloads import Manifests, Workload
from numaward.model.decision import UNDECIDED, Decision
from numaward.model.explanation import Explanation, Outlook
from numaward.model.gaps import Gap
from numaward.model.pod import CPU, Pod, with_defaults
from numaward.model.quantity import ZERO
from numaward.model.wording import some
from numaward.nodes.node import Node
from numaward.placement.refusal import OUT_OF
from numaward.planning.admission import admit
from numaward.report.values import amounts_json, resources_json
from numaward.state.decisions import with_unchecked


def explain_manifests(
    node: Node, chosen: Chosen, running: Sequence[Pod] | None, node_name: str
) -> tuple[WorkloadManifest, Explanation]:
    """The answer for the workload. Of several templates, it is for the largest that is refused, or else the largest."""
    rules = read_admission_rules(chosen.objects)
    by_size = sorted(chosen.templates, key=_size, reverse=True)
    answers = [(each, _explain(node, each, rules, running, node_name)) for each in by_size]
    refused = [each for each in answers if not each[1].decision.admitted]
    workload, explanation = min(refused, key=lambda each: each[1].decision.reason == UNDECIDED, default=answers[0])
    if others := [(each, answer.decision) for each, answer in answers if each is not workload]:
        verdicts = some(f"{each.role}: {'admitted' if it.admitted else it.reason}" for each, it in others)
        explanation = explanation.with_note(
            f"This is one pod of the template {workload.role}. Each template was judged alone ({verdicts}); "
            "choose one with --template, or place all their replicas with `numaward plan`."
        )
    return workload, explanation


def _size(workload: WorkloadManifest) -> int:
    return with_defaults(workload.as_written()).effective_request.get(CPU, ZERO).milli


def _explain(
    node: Node, workload: WorkloadManifest, rules: Manifests, running: Sequence[Pod] | None, node_name: str
) -> Explanation:
    written, runtime = workload.as_written(), workload.spec.get("runtimeClassName").text()
    stored = workload.status is not None  # the API server has had its say
    admission = admit(Workload(workload.kind, written, runtime_class=runtime, started=stored), rules, None, first_fault)
    edited = admission.pod != with_defaults(written)
    explanation = node.explain(_with_resources(workload, admission.pod) if edited else workload, running, node_name)
    if admission.reason == "limit_range":
        message = str(admission.message)
        refusal = Decision(False, explanation.decision.shared_cpus, reason=admission.reason, message=message)
        return Explanation(refusal, f"The API server would refuse it: {message.removesuffix('.')}.")
    if edited:
        stages = {"limit_range": "the LimitRange's defaults", "runtime_class": f"the overhead of {runtime}"}
        applied = [text for stage, text in stages.items() if any(edit.stage == stage for edit in admission.edits)]
        explanation = explanation.with_note(f"It was judged with {' and '.join(applied)}.")
    gaps = list(_gaps(workload, rules, runtime))
    if admission.constraints.selector and not stored:
        gaps.append(Gap("node_selection_unchecked", f"RuntimeClass {runtime}"))
    if str(explanation.decision.reason).startswith(OUT_OF) and is_critical(workload.spec) and not stored:
        gaps.append(Gap("critical_pod"))
        if explanation.outlook is Outlook.NOT_NOW:
            message = (
                f"it does not fit now ({explanation.decision.reason}), but the kubelet evicts pods for a critical one"
            )
            undecided = replace(explanation.decision, reason=UNDECIDED, message=message, cause=None)
            explanation = Explanation(undecided, f"Cannot tell: {message}.", supplies=explanation.supplies)
    return replace(explanation, decision=with_unchecked(explanation.decision, *gaps))


def _gaps(workload: WorkloadManifest, rules: Manifests, runtime: str) -> Iterator[Gap]:
    written, status = workload.as_written(), workload.status
    if status and as_allocated(written, workload.document.get("status")) is not written:
        yield Gap("pod_resizing")
    if not (status and status.admitted):
        yield from unchecked_fields(workload.spec)
    if status:
        return
    if runtime and runtime not in rules.runtime_classes and not written.overhead:
        yield Gap("runtime_class_unknown", runtime)
    if unmodelled := [*rules.unmodelled, *(workload.made.unmodelled if workload.made else ())]:
        yield Gap("objects_not_modelled", ", ".join(unmodelled))


def _with_resources(workload: WorkloadManifest, pod: Pod) -> WorkloadManifest:
    resources = {each.name: resources_json(each.resources) for each in pod.containers}

    def edited(container: Field) -> dict[str, object]:
        kept = container.get("resources").mapping()
        return {**container.mapping(), "resources": {**kept, **resources[container.get("name").text()]}}

    lists = {key: list(map(edited, workload.spec.get(key).items())) for key in ("initContainers", "containers")}
    spec = {**workload.spec.mapping(), **lists, "overhead": amounts_json(pod.overhead)}
    return replace(workload, spec=workload.spec._replace(value=spec))
