"""Where other projects' kinds keep their pod templates, and how many pods each template makes."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from numaward.kubernetes.documents.fields import Field

MAX_REPLICAS = 100_000


class Template(NamedTuple):
    role: str  # such as "worker"; empty where a kind has only one
    template: Field
    replicas: int
    unmodelled: tuple[str, ...] = ()  # what its controller adds


def count(spec: Field, key: str, default: int = 1) -> int:
    return spec.get(key).integer(highest=MAX_REPLICAS) if spec.get(key).is_set else default


def job_pods(spec: Field) -> int:
    """How many pods a Job runs at one time."""
    completions = spec.get("completions")
    return min(count(spec, "parallelism"), completions.integer()) if completions.is_set else count(spec, "parallelism")


def templates_of(kind: str, document: Field) -> list[Template] | None:
    """The object's templates, or None if it is not of one of these kinds."""
    group, read = KINDS.get(kind, ("", None))
    if not read or document.get("apiVersion").text().rpartition("/")[0] not in ("", group):
        return None
    found = list(read(document.get("spec")))
    for each in found:
        if each.replicas > MAX_REPLICAS:
            raise each.template.error(f"makes {each.replicas:,} pods, past the limit of {MAX_REPLICAS:,}; use fewer")
    return found


def holds_containers(document: Field) -> bool:
    """Whether a pod's spec lies anywhere under the object's `spec`."""
    pending = [document.mapping().get("spec")]
    while pending:
        value = pending.pop()
        if isinstance(value, dict):
            listed = value.get("containers")
            if isinstance(listed, list) and any(isinstance(each, dict) for each in listed):
                return True
            pending += value.values()
        elif isinstance(value, list):
            pending += value
    return False


def _rollout(spec: Field) -> Iterator[Template]:
    if not spec.get("workloadRef").is_set:
        yield Template("", spec.get("template"), count(spec, "replicas"))


def _leader_worker_set(spec: Field) -> Iterator[Template]:
    groups, group = count(spec, "replicas"), spec.get("leaderWorkerTemplate")
    size, leader = max(count(group, "size"), 1), group.get("leaderTemplate")
    if leader.is_set:
        yield Template("leader", leader, groups)
    yield Template("worker", group.get("workerTemplate"), groups * (size - leader.is_set))


def _job_set(spec: Field) -> Iterator[Template]:
    for job in spec.get("replicatedJobs").required("list the JobSet's jobs").items():
        inner = job.get("template").get("spec")
        name = job.get("name").required("name the job").text()
        yield Template(name, inner.get("template"), count(job, "replicas") * job_pods(inner))


def _pytorch_job(spec: Field) -> Iterator[Template]:
    for role, each in spec.get("pytorchReplicaSpecs").required("give a Master or a Worker").entries():
        yield Template(role.lower(), each.get("template"), count(each, "replicas"))


def _ray_cluster(spec: Field) -> Iterator[Template]:
    added = ("Ray's autoscaler and its container",) if spec.get("enableInTreeAutoscaling").boolean() else ()
    yield Template("head", spec.get("headGroupSpec").get("template"), 1, added)
    for number, group in enumerate(spec.get("workerGroupSpecs").items()):
        wanted = max(count(group, "replicas", 0), count(group, "minReplicas", 0))
        if group.get("maxReplicas").is_set:
            wanted = min(wanted, group.get("maxReplicas").integer())
        pods = 0 if group.get("suspend").boolean() else wanted * count(group, "numOfHosts")
        yield Template(group.get("groupName").text() or f"workers-{number}", group.get("template"), pods)


def _ray_job(spec: Field) -> Iterator[Template]:
    submitter = spec.get("submitterPodTemplate")
    submits = spec.get("submissionMode").text() in ("", "K8sJobMode")
    added = ("the pod that submits a RayJob",) if submits and not submitter.is_set else ()
    if spec.get("rayClusterSpec").is_set:
        yield from (
            each._replace(unmodelled=each.unmodelled + added) for each in _ray_cluster(spec.get("rayClusterSpec"))
        )
    if submits and submitter.is_set:
        yield Template("submitter", submitter, 1)


KINDS: dict[str, tuple[str, Callable[[Field], Iterator[Template]]]] = {
    "Rollout": ("argoproj.io", _rollout),
    "LeaderWorkerSet": ("leaderworkerset.x-k8s.io", _leader_worker_set),
    "JobSet": ("jobset.x-k8s.io", _job_set),
    "PyTorchJob": ("kubeflow.org", _pytorch_job),
    "RayCluster": ("ray.io", _ray_cluster),
    "RayJob": ("ray.io", _ray_job),
}
