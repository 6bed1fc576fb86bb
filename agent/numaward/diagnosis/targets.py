"""What a user's target names: a container, a pod, a workload, a namespace or a cgroup."""

import re
from collections.abc import Iterable, Iterator
from difflib import get_close_matches

from numaward.model.errors import InputError
from numaward.model.findings import NODE, Subject
from numaward.model.samples import NodeSample
from numaward.model.text import clean

_RANDOM = "[bcdfghjklmnpqrstvwxz2456789]"  # the alphabet of generated names
# What a Deployment, a CronJob, an indexed Job, a DaemonSet or Job, and a StatefulSet add to their name.
_SUFFIX = re.compile(rf"-(?:(?:{_RANDOM}{{6,10}}|[0-9]+)-)?{_RANDOM}{{5}}|-[0-9]+")
_ENDING = re.compile(f"(?:{_SUFFIX.pattern})$")


def named_by(subjects: Iterable[Subject], target: str) -> set[Subject]:
    """The subjects that a target names. A pod's own name wins over a workload's or a namespace's that reads alike."""
    target, candidates = clean(target).rstrip("/") or "/", set(subjects) - {NODE}
    namespace, _, name = target.rpartition("/")

    def exactly(each: Subject) -> bool:
        return target in (str(each), each.cgroup, each.pod, f"{each.namespace}/{each.pod}")

    def as_workload(each: Subject) -> bool:
        pod = each.pod or ""
        return namespace in ("", each.namespace) and pod.startswith(name) and bool(_SUFFIX.fullmatch(pod, len(name)))

    found = set(filter(exactly, candidates))
    return found or {each for each in candidates if each.namespace == target or as_workload(each)}


def running_in(sample: NodeSample) -> Iterator[Subject]:
    """Everything on the node that a target can name."""
    for pod in sample.pods:
        namespace, name = pod.ref.namespace, pod.ref.name
        yield Subject(namespace, name, None, pod.cgroup.path if pod.cgroup else None)
        yield from (Subject(namespace, name, each) for each in pod.without_cgroup)
        yield from (Subject(namespace, name, each.name, each.cgroup.path) for each in pod.containers)
    yield from (Subject(cgroup=each.path) for each in sample.limited_groups)


def workload_of(pod: str) -> str:
    """A pod's name without what its controller added."""
    return _ENDING.sub("", pod)


def unknown_target(target: str, subjects: Iterable[Subject], where: str) -> InputError:
    """The error for a target that names nothing, with the nearest names."""
    names = sorted({f"{each.namespace}/{each.pod}" for each in subjects if each.pod})
    last = target.rpartition("/")[2]
    near = [name for name in names if last in name][:3]
    near = near or get_close_matches(target, [name[: len(target) + 1] for name in names], n=1)
    near = [next(name for name in names if name.startswith(each)) for each in near]
    way_out = f"did you mean {' or '.join(near)}?" if near else "give NAMESPACE/POD, or nothing for the whole node"
    return InputError(f"{target}: no such pod {where}; {way_out}")
