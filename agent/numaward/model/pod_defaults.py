"""The requests and limits that the API server fills in, before any LimitRange is applied."""

from __future__ import annotations

from dataclasses import replace

from numaward.model.pod import CPU, HUGE_PAGES_PREFIX, MEMORY, Pod, Resources, is_memory


def with_defaults(pod: Pod) -> Pod:
    return _with_pod_level_defaults(with_container_defaults(pod))


def with_container_defaults(pod: Pod) -> Pod:
    """A limit without a request is the request too."""
    containers = (
        replace(each, resources=replace(each.resources, requests={**each.resources.limits, **each.resources.requests}))
        for each in pod.containers
    )
    return replace(pod, containers=tuple(containers))


def _with_pod_level_defaults(pod: Pod) -> Pod:
    written = pod.resources
    if written is None or not (written.requests or written.limits):
        return pod
    limits = {
        name: total
        for name, total in pod.aggregate(lambda resources: resources.limits).items()
        if name.startswith(HUGE_PAGES_PREFIX) and name not in written.requests
    } | dict(written.limits)
    if not limits:
        return pod
    from_limits = {name: limit for name, limit in limits.items() if name == CPU or is_memory(name)}
    requested = pod.aggregate(lambda resources: resources.requests)
    from_containers = {name: requested[name] for name in (CPU, MEMORY) if name in requested}
    return replace(pod, resources=Resources({**from_limits, **from_containers, **written.requests}, limits))
