"""Which pods the kubelet counts, and what each holds. Pure.

PodResources names the active pods, but hides plain init containers. The checkpoints hide nothing, but go by UID and
keep a pod that has gone until the next admission. Cgroups and log links show what runs, under both UID and name.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

from numaward.model.decision import ContainerPlacement, MemoryBlock, PlacedPod
from numaward.model.gaps import Gap
from numaward.model.kubelet import KubeletFacts, SeenPod
from numaward.model.pod import ContainerKind, PodRef

_Entries = Mapping[str, Mapping[str, object]]
_Containers = dict[str, ContainerPlacement]


@dataclass(frozen=True)
class ActivePods:
    pods: tuple[PlacedPod, ...]
    stale_memory: tuple[MemoryBlock, ...] = ()  # what the next admission will give back
    unchecked: tuple[Gap, ...] = ()


def without_outdated(kubelet: KubeletFacts) -> KubeletFacts:
    """The facts without checkpoints that lag PodResources, as a file mounted alone does once it is replaced."""
    listed = [each for pod in kubelet.resources.pods for each in pod.containers] if kubelet.resources else []

    def covers(entries: _Entries, holding: Callable[[ContainerPlacement], object]) -> bool:
        recorded = {item for containers in entries.values() for item in containers.items()}
        return all((each.name, holding(each)) in recorded for each in listed if holding(each))

    cpus, memory, devices = kubelet.cpu_checkpoint, kubelet.memory_checkpoint, kubelet.device_checkpoint
    return replace(
        kubelet,
        cpu_checkpoint=cpus if cpus and covers(cpus.entries, lambda each: each.cpus) else None,
        memory_checkpoint=memory if memory and covers(memory.entries, lambda each: each.memory) else None,
        device_checkpoint=devices if devices and covers(devices.entries, lambda each: each.devices) else None,
    )


def active_pods(kubelet: KubeletFacts) -> ActivePods:
    """The pods that the kubelet counts, with what they hold. Apply `without_outdated` first."""
    checkpointed = _checkpointed(kubelet)
    seen = {pod.ref.uid: pod for pod in kubelet.census.pods} if kubelet.census else {}
    if kubelet.resources:
        return _by_list(kubelet, kubelet.resources.pods, checkpointed, seen)
    uids = seen if kubelet.census else checkpointed
    pods = tuple(_from_checkpoints(uid, checkpointed.pop(uid, {}), seen.get(uid)) for uid in list(uids))
    unchecked = []
    if pods and not kubelet.census:
        unchecked.append(Gap("cgroups_unseen"))
    if checkpointed:
        unchecked.append(Gap("pods_taken_as_gone"))
    return ActivePods(pods, _memory_of(checkpointed), tuple(unchecked))


def _by_list(
    kubelet: KubeletFacts,
    listed: Sequence[PlacedPod],
    checkpointed: dict[str, _Containers],
    seen: Mapping[str, SeenPod],
) -> ActivePods:
    def recorded(container: ContainerPlacement) -> ContainerPlacement:
        return ContainerPlacement(
            container.name,
            cpus=container.cpus if kubelet.cpu_checkpoint else None,
            memory=container.memory if kubelet.memory_checkpoint else (),
            devices=container.devices if kubelet.device_checkpoint else (),
        )

    shown = [[recorded(each) for each in pod.containers] for pod in listed]
    uids = _uids(listed, shown, checkpointed, seen)
    pods = [_joined(pod, uid, checkpointed.pop(uid, {})) for pod, uid in zip(listed, uids, strict=True)]

    # A kubelet that has just started lists no pods until the API server has sent them, and frees nothing until then.
    names = {pod.ref for pod in listed}
    alive = [pod for pod in seen.values() if pod.alive]
    unlisted = [pod for pod in alive if pod.ref.uid not in uids]
    pods += [
        _from_checkpoints(uid, checkpointed.pop(uid), pod) for pod in unlisted if (uid := pod.ref.uid) in checkpointed
    ]
    unchecked = []
    if len(alive) > len(listed) or any(pod.ref.name and replace(pod.ref, uid="") not in names for pod in unlisted):
        unchecked.append(Gap("pods_unlisted"))

    # A pod of which only an init container is pinned matches nothing until it has a cgroup.
    unmatched = [containers for containers, uid in zip(shown, uids, strict=True) if not uid]
    for uid, containers in list(checkpointed.items()):
        if not any(each.memory for each in containers.values()) and any(_fits(c, containers) for c in unmatched):
            pods.append(_from_checkpoints(uid, checkpointed.pop(uid), None))
            unchecked.append(Gap("pod_may_be_gone", uid))
    return ActivePods(tuple(pods), _memory_of(checkpointed), tuple(unchecked))


def _uids(
    listed: Sequence[PlacedPod],
    shown: Sequence[Sequence[ContainerPlacement]],
    checkpointed: Mapping[str, _Containers],
    seen: Mapping[str, SeenPod],
) -> list[str]:
    """Each listed pod's UID, or an empty one: by its name where its holdings agree, else by its holdings alone."""
    namesakes: defaultdict[PodRef, list[str]] = defaultdict(list)
    for uid, pod in sorted(seen.items(), key=lambda item: not item[1].alive):
        namesakes[replace(pod.ref, uid="")].append(uid)
    uids = [""] * len(listed)
    for index, each in enumerate(listed):
        fitting = (
            uid for uid in namesakes[each.ref] if uid not in uids and _fits(shown[index], checkpointed.get(uid, {}))
        )
        uids[index] = next(fitting, "")
    unclaimed = sorted(checkpointed.keys() - uids, key=lambda uid: (uid not in seen, uid))
    for index, containers in enumerate(shown):
        if not uids[index] and not _fits(containers, {}):
            uids[index] = next((uid for uid in unclaimed if _fits(containers, checkpointed[uid])), "")
            unclaimed = [uid for uid in unclaimed if uid != uids[index]]
    return uids


def _fits(listed: Sequence[ContainerPlacement], recorded: _Containers) -> bool:
    return all(each == recorded.get(each.name, ContainerPlacement(each.name)) for each in listed)


def _checkpointed(kubelet: KubeletFacts) -> dict[str, _Containers]:
    """By UID and name, the containers of all three checkpoints."""
    cpus = kubelet.cpu_checkpoint.entries if kubelet.cpu_checkpoint else {}
    memory = kubelet.memory_checkpoint.entries if kubelet.memory_checkpoint else {}
    devices = kubelet.device_checkpoint.entries if kubelet.device_checkpoint else {}
    checkpointed = {}
    for uid in sorted({*cpus, *memory, *devices}):
        pinned, bound, given = cpus.get(uid, {}), memory.get(uid, {}), devices.get(uid, {})
        checkpointed[uid] = {
            name: ContainerPlacement(
                name, cpus=pinned.get(name) or None, memory=bound.get(name, ()), devices=given.get(name, ())
            )
            for name in sorted({*pinned, *bound, *given})
        }
    return checkpointed


def _joined(pod: PlacedPod, uid: str, recorded: _Containers) -> PlacedPod:
    shown = {each.name for each in pod.containers}
    hidden = [replace(each, kind=ContainerKind.INIT) for name, each in recorded.items() if name not in shown]
    return PlacedPod(replace(pod.ref, uid=uid), (*hidden, *pod.containers))


def _from_checkpoints(uid: str, recorded: _Containers, seen: SeenPod | None) -> PlacedPod:
    """A pod from its checkpoint entries. A container that ended and returned its memory counts as an init container."""
    ended = seen.ended if seen else frozenset()
    containers = (
        replace(each, kind=ContainerKind.INIT) if name in ended and not each.memory else each
        for name, each in recorded.items()
    )
    return PlacedPod(seen.ref if seen and seen.ref.name else PodRef("", f"pod {uid}", uid), tuple(containers))


def _memory_of(checkpointed: Mapping[str, _Containers]) -> tuple[MemoryBlock, ...]:
    return tuple(block for containers in checkpointed.values() for each in containers.values() for block in each.memory)
