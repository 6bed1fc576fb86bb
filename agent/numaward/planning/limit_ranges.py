"""The LimitRanger plugin: defaults as in `mergePodResourceRequirements`, then bounds as in `PodValidateLimitFunc`."""

from collections.abc import Iterator, Sequence

from numaward.model.cluster.workloads import LimitRangeItem
from numaward.model.pod import CPU, MEMORY, Pod, Resources
from numaward.planning.edits import AdmissionDenied, Editor


def apply_defaults(editor: Editor, bounds: Sequence[LimitRangeItem]) -> None:
    for index in range(len(editor.pod.containers)):
        for side, field in (("limits", "default_limit"), ("requests", "default_request")):
            written = getattr(editor.resources(index), side)
            for item in bounds:
                for resource, size in getattr(item, field).items():
                    present = getattr(editor.resources(index), side).get(resource)
                    if present is None:
                        editor.set(index, side, resource, size, f"default of LimitRange {item.limit_range}")
                    elif present != size and resource not in written:
                        doubt = f"several LimitRanges give a default for {resource}; the first by name was taken"
                        editor.assumptions.append(doubt)


def check(pod: Pod, bounds: Sequence[LimitRangeItem]) -> None:
    """Raises `AdmissionDenied` for the first bound that the pod breaks."""
    for item in bounds:
        containers = [(f"container {each.name}", each.resources) for each in pod.containers]
        for subject, resources in [("the pod", _total(pod))] if item.per_pod else containers:
            for fault in _faults(resources, item):
                raise AdmissionDenied("limit_range", f"{subject} {fault} in LimitRange {item.limit_range}")


def _total(pod: Pod) -> Resources:
    """The pod's total requests and limits. A container without a limit adds nothing, and so evades a maximum."""
    requests, limits = pod.aggregate(lambda each: each.requests), pod.aggregate(lambda each: each.limits)
    for total, own in ((requests, pod.resources.requests), (limits, pod.resources.limits)) if pod.resources else ():
        total.update({name: size for name, size in own.items() if name in (CPU, MEMORY)})
    return Resources(requests, limits)


def _faults(resources: Resources, item: LimitRangeItem) -> Iterator[str]:
    requests, limits = resources.requests, resources.limits
    for resource, least in item.minimum.items():
        if resource not in requests:
            yield f"has no request for {resource}, which has a minimum of {least}"
        elif (size := min(requests[resource], limits.get(resource, requests[resource]))) < least:
            yield f"asks for {size} of {resource}, below the minimum of {least}"
    for resource, most in item.maximum.items():
        if resource not in limits:
            yield f"has no limit for {resource}, which has a maximum of {most}"
        elif (size := max(limits[resource], requests.get(resource, limits[resource]))) > most:
            yield f"asks for {size} of {resource}, above the maximum of {most}"
    for resource, ratio in item.max_ratio.items():
        request, limit = requests.get(resource), limits.get(resource)
        if not request or not limit:
            yield f"needs both a request and a limit for {resource}, which has a maximum ratio"
        elif limit.milli / request.milli * 1000 > ratio.milli:  # in floats, as the API server has it
            times = f"{limit.milli / request.milli:.4g} times"
            yield f"has a {resource} limit {times} its request, past the ratio of {ratio.milli / 1000:g}"
