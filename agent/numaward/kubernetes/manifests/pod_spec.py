"""Reads a pod's spec as it is written: no default is added and nothing is validated."""

from numaward.kubernetes.documents.fields import Field, shortened
from numaward.model.pod import Container, ContainerKind, Pod, PodRef, Resources

# Other unknown fields pass, since Kubernetes keeps adding them. These would silently lose the pod's resources.
_SLIPS = {
    "resource": "write resources",
    "Resources": "write resources",
    "limits": "indent it under resources",
    "requests": "indent it under resources",
    "initcontainers": "write initContainers",
    "initContainer": "write initContainers",
    "container": "write containers",
}


def pod_as_written(spec: Field, ref: PodRef) -> Pod:
    _refuse_slips(spec)
    containers = [_container(each, _init_kind(each)) for each in spec.get("initContainers").items()]
    containers += [_container(each, ContainerKind.APP) for each in spec.get("containers").items()]
    pod_level = spec.get("resources")
    return Pod(
        ref,
        tuple(containers),
        resources=_resources(pod_level) if pod_level.is_set else None,
        overhead=spec.get("overhead").amounts(),
        claims=tuple(each.get("name").text() for each in spec.get("resourceClaims").items()),
    )


def _container(container: Field, kind: ContainerKind) -> Container:
    _refuse_slips(container)
    return Container(container.get("name").text(), _resources(container.get("resources")), kind)


def _init_kind(container: Field) -> ContainerKind:
    policy = container.get("restartPolicy")
    if policy.text() not in ("", "Always", "OnFailure", "Never"):
        raise policy.error(f'"{shortened(policy.text())}" is not a restart policy; write Always for a sidecar')
    return ContainerKind.SIDECAR if policy.text() == "Always" else ContainerKind.INIT


def _resources(resources: Field) -> Resources:
    resources.allow_only("requests", "limits", "claims")
    return Resources(resources.get("requests").amounts(), resources.get("limits").amounts())


def _refuse_slips(parent: Field) -> None:
    for key in parent.mapping():
        if key in _SLIPS:
            raise parent.get(key).error(f"is not a field here; {_SLIPS[key]}")
