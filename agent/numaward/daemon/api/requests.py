"""Reads and checks gRPC requests. Whichever way a pod came, the manifest parser judges it."""

import math
import re
from dataclasses import replace
from typing import Any, Literal

from numaward.kubernetes.documents.fields import Field
from numaward.kubernetes.manifests.objects import DEFAULT_NAMESPACE, parse_pod_spec
from numaward.kubernetes.manifests.pod_spec import pod_as_written
from numaward.kubernetes.manifests.pod_validation import validate_ref
from numaward.model.allocation import CALLER, AllocationRequest, Holder, HolderKind, ProcessId
from numaward.model.errors import InputError
from numaward.model.history import Query
from numaward.model.pod import CPU, MEMORY, NVIDIA_GPU, Pod, PodRef, PodStatus, with_defaults
from numaward.model.quantity import ZERO, Quantity
from numaward.model.text import clean
from numaward.state.allocation_rules import PLAIN_CONTAINER
from numaward.v1 import agent_pb2 as pb
from numaward.wire.specs import decode_spec
from numaward.wire.times import seconds_of

MAX_WINDOW_SECONDS = 60

_UNNAMED = PodRef("", "request")  # as messages call it
_NAME = re.compile(r"[^/\s]{0,253}")


def allocation_request(request: pb.AllocateRequest) -> AllocationRequest:
    """Raises InputError or InvalidPod."""
    return AllocationRequest(
        pod_of(request),
        names_pod=request.HasField("pod"),
        ttl=request.ttl.seconds + request.ttl.nanos / 1e9 if request.HasField("ttl") else None,
        dry_run=request.dry_run,
        running=running_of(request),
        holder=_holder(request.process) if request.HasField("process") else CALLER,
    )


def _holder(process: pb.Process) -> Holder:
    return Holder(HolderKind.PROCESS, ProcessId(process.boot_id, process.pid, process.start_time))


def running_of(request: pb.AllocateRequest | pb.ExplainRequest) -> tuple[Pod, ...] | None:
    """The API server has accepted these, so they are not validated."""
    if not request.HasField("running"):
        return None
    return tuple(map(_running_pod, request.running.pods))


def _running_pod(message: pb.RunningPod) -> Pod:
    ref = _ref(message.pod)
    pod = with_defaults(pod_as_written(Field(decode_spec(message.spec), str(ref), "spec"), ref))
    return replace(pod, status=status_of(message))


def status_of(message: pb.ExplainRequest | pb.RunningPod) -> PodStatus | None:
    status = message.status
    if not status.phase:
        return None
    return PodStatus(status.phase, clean(status.node_name), clean(status.reason), status.acknowledged, status.refused)


def pod_of(request: pb.AllocateRequest | pb.GetHintsRequest | pb.ExplainRequest) -> Pod:
    """Raises InputError or InvalidPod."""
    ref = _ref(request.pod) if request.HasField("pod") else _UNNAMED
    if not request.HasField("spec"):
        return parse_pod_spec(_plain_spec(request.resources), ref)
    pod = parse_pod_spec(decode_spec(request.spec), ref)
    if ref is not _UNNAMED:
        validate_ref(ref)  # with a spec it is a pod, and so needs a name that the API server takes
    return pod


def release_target(request: pb.ReleaseRequest) -> str | PodRef:
    if request.HasField("pod"):
        return _ref(request.pod)
    if not request.allocation_id:
        raise InputError("the request names nothing to release; give an allocation's id or its pod")
    return request.allocation_id


def window_of(request: pb.DiagnoseRequest | pb.GetSnapshotRequest) -> float | None:
    if not request.HasField("window"):
        return None
    seconds = seconds_of(request.window)
    if not 0 < seconds <= MAX_WINDOW_SECONDS:
        raise InputError(f"window: {seconds:g} s is out of range; give more than 0 and at most {MAX_WINDOW_SECONDS} s")
    return seconds


def query_of(request: pb.ListFindingsRequest, now: float) -> Query:
    def end(name: Literal["since", "until"], date: Literal["since_time", "until_time"], otherwise: float) -> float:
        if request.HasField(date):
            if request.HasField(name):
                raise InputError(f"{name} and {date} are both set; give one or the other")
            return float(getattr(request, date).seconds + getattr(request, date).nanos / 1e9)
        if not request.HasField(name):
            return otherwise
        if (seconds := seconds_of(getattr(request, name))) <= 0:
            raise InputError(f"{name}: {seconds:g} s is out of range; give more than 0, or leave it out for all")
        return now - seconds

    since, until = end("since", "since_time", -math.inf), end("until", "until_time", math.inf)
    if since > until:
        raise InputError("until: it is before since; give the earlier time as since")
    return Query(request.target or None, since, until, request.by_time)


def _ref(pod: pb.PodReference) -> PodRef:
    """Looser than Kubernetes, since not every caller is a pod; but each name can be typed back as NAMESPACE/NAME."""
    for field, value in (("namespace", pod.namespace), ("name", pod.name), ("uid", pod.uid)):
        if not _NAME.fullmatch(value) or not value.isprintable():
            raise InputError(f"pod.{field}: {value[:60]!r} is not a name; use at most 253 characters, no / or space")
    if not pod.name:
        raise InputError("pod.name: it is empty; name the pod, as NAMESPACE/NAME")
    return PodRef(pod.namespace or DEFAULT_NAMESPACE, pod.name, pod.uid)


def _plain_spec(resources: pb.Resources) -> dict[str, Any]:
    try:
        memory = Quantity.parse(resources.memory) if resources.memory else ZERO
    except ValueError as error:
        raise InputError(f"memory: {error}") from error
    if not (resources.cpus or memory or resources.gpus):
        raise InputError("the request asks for nothing; give a pod's spec, or some cpus, memory or gpus")
    if resources.cpus and not memory:
        memory = Quantity.of(1)  # without a memory limit it would not be Guaranteed, and so not pinned
    amounts = {CPU: resources.cpus, MEMORY: memory, NVIDIA_GPU: resources.gpus}
    limits = {name: str(amount) for name, amount in amounts.items() if amount}
    return {"containers": [{"name": PLAIN_CONTAINER, "resources": {"limits": limits}}]}
