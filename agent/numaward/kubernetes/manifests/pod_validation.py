"""The API server's rules for a pod's containers and resources. They apply once all defaults are in."""

import re
from collections.abc import Iterator

from numaward.kubernetes.documents.fields import nearest, shortened
from numaward.model.pod import (
    CPU,
    EPHEMERAL_STORAGE,
    HUGE_PAGES_PREFIX,
    MEMORY,
    NVIDIA_GPU,
    Container,
    ContainerKind,
    Pod,
    PodRef,
    Resources,
    is_extended,
    is_memory,
)
from numaward.model.quantity import ZERO, Quantity

_LABEL = re.compile(r"[a-z0-9](?:[-a-z0-9]{0,61}[a-z0-9])?")
# A dot stands only between letters or digits.
_POD_NAME = re.compile(r"[a-z0-9](?:(?:[-a-z0-9]|(?<=[a-z0-9])\.(?=[a-z0-9])){0,251}[a-z0-9])?")
_QUALIFIED = re.compile(_POD_NAME.pattern + r"/[A-Za-z0-9](?:[-_.A-Za-z0-9]{0,61}[A-Za-z0-9])?")
_STANDARD = (CPU, MEMORY, EPHEMERAL_STORAGE)


class InvalidPod(Exception):
    """The API server would refuse the pod. That is a well-formed no, and so not an `InputError`."""

    def __init__(self, ref: PodRef, message: str) -> None:
        super().__init__(message)
        self.ref = ref
        self.message = message


def validated(pod: Pod) -> Pod:
    """The pod itself if it is valid. Raises InvalidPod with the first fault."""
    for fault in faults(pod):
        raise InvalidPod(pod.ref, fault)
    return pod


def validate_ref(ref: PodRef) -> None:
    """Raises InvalidPod for a name or a namespace that Kubernetes does not allow."""
    for key, name, syntax, longest in (("name", ref.name, _POD_NAME, 253), ("namespace", ref.namespace, _LABEL, 63)):
        if not syntax.fullmatch(name):
            way_out = f"use up to {longest} lower-case letters, digits and inner hyphens"
            raise InvalidPod(ref, f'metadata.{key}: "{shortened(name)}" is not a {key}; {way_out}')


def first_fault(pod: Pod) -> str | None:
    """The first fault of the pod's name or spec, if any."""
    try:
        validate_ref(pod.ref)
    except InvalidPod as invalid:
        return invalid.message
    return next(faults(pod), None)


def is_resource_name(name: str) -> bool:
    return name in _STANDARD or name.startswith(HUGE_PAGES_PREFIX) or bool(_QUALIFIED.fullmatch(name))


def faults(pod: Pod) -> Iterator[str]:
    """A line for each fault of the spec: the field, the rule that it breaks, and the way out."""
    if not any(container.kind is ContainerKind.APP for container in pod.containers):
        yield "spec.containers: a pod needs a container; add one"
    names: set[str] = set()
    for path, container in _with_paths(pod):
        name = shortened(container.name)
        if not _LABEL.fullmatch(name):
            yield f'{path}.name: "{name}" is not a container name; use 1 to 63 lower-case letters, digits and hyphens'
        elif name in names:
            yield f'{path}.name: two containers are called "{name}"; rename one'
        names.add(name)
        yield from _resource_faults(f"{path}.resources", container.resources)
    for name, amount in pod.overhead.items():
        yield from _amount_faults("spec.overhead", name, amount)
    if pod.resources is not None:
        yield from _pod_level_faults(pod, pod.resources)


def _with_paths(pod: Pod) -> Iterator[tuple[str, Container]]:
    for key, is_app in (("initContainers", False), ("containers", True)):
        group = (each for each in pod.containers if (each.kind is ContainerKind.APP) == is_app)
        for index, container in enumerate(group):
            yield f"spec.{key}[{index}]", container


def _resource_faults(path: str, resources: Resources) -> Iterator[str]:
    for side, amounts in (("limits", resources.limits), ("requests", resources.requests)):
        for name, amount in amounts.items():
            yield from _amount_faults(f"{path}.{side}", name, amount)
    for name, request in resources.requests.items():
        limit = resources.limits.get(name)
        if is_extended(name) or name.startswith(HUGE_PAGES_PREFIX):
            if limit != request:
                yield f"{path}.limits.{name}: this resource needs a limit equal to its request; set it to {request}"
        elif limit is not None and request > limit:
            yield f"{path}.requests.{name}: {request} is above the limit of {limit}; lower it, or raise the limit"
    names = {*resources.requests, *resources.limits}
    if any(name.startswith(HUGE_PAGES_PREFIX) for name in names) and not names & {CPU, MEMORY}:
        yield f"{path}: huge pages cannot be asked for alone; add cpu or memory"


def _amount_faults(parent: str, name: str, amount: Quantity) -> Iterator[str]:
    path = f"{parent}.{shortened(name)}"
    if amount < ZERO:
        yield f"{path}: {amount} is negative; write 0 or more"
    if name.startswith(HUGE_PAGES_PREFIX):
        page = _page_size(name)
        if page is None:
            yield f"{path}: the name has no page size; write it like hugepages-2Mi"
        elif amount.units % page.units:
            yield f"{path}: {amount} is not a whole number of pages; write a multiple of {page}"
    elif _QUALIFIED.fullmatch(name) and not (is_extended(name) and name.startswith("requests.")):
        if is_extended(name) and not amount.is_whole:
            yield f"{path}: {amount} is a fraction of a device; write a whole number"
    elif name not in _STANDARD:
        meant = NVIDIA_GPU if name.lower() in ("gpu", "gpus") else nearest(name, _STANDARD)
        yield f"{path}: there is no such resource; write {meant or 'cpu, memory, hugepages-<size> or domain/name'}"


def _page_size(resource: str) -> Quantity | None:
    try:
        size = Quantity.parse(resource.removeprefix(HUGE_PAGES_PREFIX))
    except ValueError:
        return None
    return size if size > ZERO and size.is_whole else None


def _pod_level_faults(pod: Pod, whole: Resources) -> Iterator[str]:
    path = "spec.resources"
    for name in {**whole.limits, **whole.requests}:
        if name != CPU and not is_memory(name):
            yield f"{path}: a pod takes only cpu, memory and huge pages; move {shortened(name)} to a container"
    yield from _resource_faults(path, whole)
    for name, total in pod.aggregate(lambda resources: resources.requests).items():
        if whole.requests.get(name, total) < total:
            yield f"{path}.requests.{name}: {whole.requests[name]} is less than its containers need; write {total}"
    for name, total in pod.aggregate(lambda resources: resources.limits).items():
        if name.startswith(HUGE_PAGES_PREFIX) and whole.limits.get(name, total) < total:
            yield f"{path}.limits.{name}: {whole.limits[name]} is less than its containers' limits; write {total}"
    for place, container in _with_paths(pod):
        for name, limit in container.resources.limits.items():
            if container.kind is ContainerKind.APP and limit > whole.limits.get(name, limit):
                yield f"{place}.resources.limits.{name}: {limit} is above the pod's {whole.limits[name]}; lower it"
