"""A pod's way through the API server, in the server's order. The first step that fails gives the answer."""

from collections.abc import Callable
from dataclasses import replace

from numaward.model.cluster.plan import Admission
from numaward.model.cluster.workloads import Manifests, Workload
from numaward.model.pod import Pod, with_container_defaults, with_defaults
from numaward.planning import autopilot as autopilot_rules
from numaward.planning import limit_ranges
from numaward.planning.autopilot import Autopilot
from numaward.planning.edits import AdmissionDenied, Editor

FirstFault = Callable[[Pod], str | None]  # the API server's validation


def admit(workload: Workload, given: Manifests, autopilot: Autopilot | None, first_fault: FirstFault) -> Admission:
    editor, constraints = Editor(workload.pod), workload.constraints
    # A pod that already runs has been through all this, perhaps under other rules.
    fresh = not (workload.kind == "Pod" and workload.started)
    bounds = given.bounds.get(workload.pod.ref.namespace, ()) if fresh else ()
    editor.stage = "defaults"
    editor.adopt(with_container_defaults(editor.pod), "a limit without a request is the request")
    editor.adopt(with_defaults(editor.pod), "pod-level default")
    editor.stage = "limit_range"
    limit_ranges.apply_defaults(editor, bounds)
    if runtime := given.runtime_classes.get(workload.runtime_class):
        editor.stage = "runtime_class"
        editor.adopt(replace(editor.pod, overhead=runtime.overhead), f"RuntimeClass {workload.runtime_class}")
        selector, tolerations = runtime.constraints.selector, runtime.constraints.tolerations
        constraints = replace(
            constraints, selector=constraints.selector + selector, tolerations=constraints.tolerations + tolerations
        )
    elif workload.runtime_class and fresh:
        editor.assumptions.append(f"RuntimeClass {workload.runtime_class} is not in the input; no overhead was added")
    priority = given.priorities.get(workload.priority_class) if workload.priority is None else workload.priority
    if priority is None and workload.priority_class:
        editor.assumptions.append(f"PriorityClass {workload.priority_class} is not in the input; it was taken as 0")
    reason = message = None
    try:
        if autopilot and fresh:
            editor.stage = "autopilot"
            autopilot_rules.apply(editor, workload, autopilot)
        if fault := first_fault(editor.pod):
            raise AdmissionDenied("invalid", fault)
        limit_ranges.check(editor.pod, bounds)
    except AdmissionDenied as refusal:
        reason, message = refusal.reason, str(refusal)
    assumptions = tuple(dict.fromkeys((*workload.assumptions, *editor.assumptions)))
    return Admission(editor.pod, constraints, priority or 0, tuple(editor.edits), reason, message, assumptions)
