"""The rules for one request: when it is valid, when it is a retry, and what it leaves in the ledger."""

from collections.abc import Iterable
from dataclasses import replace

from numaward.model.allocation import NRI, Allocation, AllocationRequest, Holder, HolderKind, same_pod
from numaward.model.decision import ContainerPlacement
from numaward.model.errors import AlreadyExists, InvalidRequest
from numaward.model.pod import CPU, Pod, PodRef, Qos
from numaward.model.quantity import Quantity

MAX_TTL_SECONDS = 365 * 24 * 3600


def validate(request: AllocationRequest) -> None:
    if request.ttl is not None and not 0 < request.ttl <= MAX_TTL_SECONDS:
        raise InvalidRequest(f"ttl: {request.ttl:g} s is not between 0 and a year; leave it out for no expiry")
    if request.names_pod and not (request.pod.ref.name or request.pod.ref.uid):
        raise InvalidRequest("pod: it has neither a name nor a UID, so a retry could not find it; give one")
    if (request.holder.kind is HolderKind.PROCESS) != (request.holder.process is not None):
        raise InvalidRequest("holder: a process, and only a process, needs a boot id, a pid and a start time")


def keyed(request: AllocationRequest, allocation_id: str) -> Pod:
    """The pod under a key of its own: names repeat, and some requests have none."""
    ref = request.pod.ref if request.names_pod else PodRef("", allocation_id)
    return replace(request.pod, ref=replace(ref, uid=allocation_id))


def held_by(pod: PodRef, allocations: Iterable[Allocation]) -> list[Allocation]:
    """The pod's allocations: those of its UID if there are any, else those of its name."""
    matches = [each for each in allocations if each.pod and same_pod(each.pod, pod)]
    return [each for each in matches if pod.uid and each.pod and each.pod.uid == pod.uid] or matches


def earlier(request: AllocationRequest, allocations: Iterable[Allocation]) -> Allocation | None:
    """The allocation that this request repeats, if any."""
    matches = held_by(request.pod.ref, allocations) if request.names_pod else []
    if not matches:
        return None
    held = matches[-1]
    if replace(request.pod, ref=held.request.ref) != held.request and not _runs_as(held, request.pod):
        way_out = "release it first" if held.holder.kind is HolderKind.CALLER else "it ends when its work does"
        raise AlreadyExists(f"{held.pod} holds allocation {held.id} for other resources; {way_out}")
    if HolderKind.CALLER not in (held.holder.kind, request.holder.kind) and held.holder != request.holder:
        raise AlreadyExists(
            f"{held.pod} has allocation {held.id}, which {describe(held.holder)} holds; use another name"
        )
    return held


def granted(request: AllocationRequest, pod: Pod, containers: tuple[ContainerPlacement, ...], now: float) -> Allocation:
    """A new allocation for `pod`, as `keyed` made it."""
    named = request.pod.ref if request.names_pod else None
    return renewed(Allocation(pod.ref.uid, named, pod, containers, request.holder, created_at=now), request, now)


def renewed(held: Allocation, request: AllocationRequest, now: float) -> Allocation:
    """The allocation after a retry. It learns the pod's UID, so that a second pod of that name gets other CPUs."""
    asked = request.pod.ref
    pod = held.pod and (held.pod if held.pod.uid or not asked.uid else asked)
    holder = request.holder if held.holder.kind is HolderKind.CALLER else held.holder
    seen = held.seen or holder.kind is HolderKind.NRI
    ttl = request.ttl or held.ttl
    expires_at = now + ttl if ttl and not seen and holder.kind is HolderKind.CALLER else None
    return replace(held, pod=pod, holder=holder, seen=seen, ttl=ttl, expires_at=expires_at)


def _runs_as(held: Allocation, pod: Pod) -> bool:
    """Whether NRI pinned a pod like this one. It never saw the manifest, and knows only the total and the pins."""
    asked = {each.name: each.resources.requests.get(CPU) for each in pod.containers}
    same_pins = all(asked.get(each.name) == Quantity.of(len(each.cpus)) for each in held.containers if each.cpus)
    same_total = replace(pod, overhead={}).effective_request.get(CPU) == held.request.effective_request.get(CPU)
    return held.holder == NRI and pod.qos is Qos.GUARANTEED and same_pins and same_total


def describe(holder: Holder) -> str:
    if holder.process:
        return f"process {holder.process.pid}"
    return "the container runtime" if holder.kind is HolderKind.NRI else "a caller"


PLAIN_CONTAINER = "main"
