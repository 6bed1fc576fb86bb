"""What a pod holds while it is being resized, which is not what its spec asks for (KEP-1287)."""

from collections.abc import Callable
from dataclasses import replace

from numaward.kubernetes.documents.fields import Field
from numaward.model.pod import CPU, MEMORY, Container, ContainerKind, Pod, Resources, with_container_defaults
from numaward.model.quantity import Quantity

# From the request in the spec, the one that the kubelet has admitted, and the one in force.
_Choose = Callable[[Quantity, Quantity, Quantity], Quantity]


def as_scheduled(pod: Pod, status: Field) -> Pod:
    """The pod as the scheduler charges it: the larger of spec and status, or the status if the resize is infeasible."""
    conditions = [(each.get("type").text(), each.get("reason").text()) for each in status.get("conditions").items()]
    if ("PodResizePending", "Infeasible") in conditions or status.get("resize").text() == "Infeasible":
        return _resized(pod, status, lambda wanted, admitted, in_force: max(admitted, in_force))
    return _resized(pod, status, max)


def as_allocated(pod: Pod, status: Field) -> Pod:
    """The pod as its kubelet charges it: what it last admitted."""
    return _resized(pod, status, lambda wanted, admitted, in_force: admitted)


def _resized(pod: Pod, status: Field, choose: _Choose) -> Pod:
    listed = [each for key in ("initContainerStatuses", "containerStatuses") for each in status.get(key).items()]
    if not listed:
        return pod
    reports, before = {each.get("name").text(): each for each in listed}, with_container_defaults(pod).containers
    after = tuple(
        _container(each, reports[each.name], choose)
        if each.name in reports and each.kind is not ContainerKind.INIT
        else each
        for each in before
    )
    return pod if after == before else replace(pod, containers=after)


def _container(container: Container, report: Field, choose: _Choose) -> Container:
    requests, limits = dict(container.resources.requests), dict(container.resources.limits)
    in_force, admitted = report.get("resources").get("requests").amounts(), report.get("allocatedResources").amounts()
    for name in {CPU, MEMORY} & requests.keys() & {*in_force, *admitted}:
        wanted = requests[name]
        held = choose(wanted, (in_force | admitted)[name], (admitted | in_force)[name])
        if held != wanted and name in limits:  # a resize never changes the QoS class
            old_limit = report.get("resources").get("limits").amounts().get(name, held)
            limits[name] = held if limits[name] == wanted else max(limits[name], old_limit, held)
        requests[name] = held
    return replace(container, resources=Resources(requests, limits))
