"""The fields of a pod that bear on where it runs, and that one node's answer leaves out."""

from collections.abc import Iterator

from numaward.kubernetes.documents.fields import Field
from numaward.kubernetes.manifests.constraints import REQUIRED
from numaward.model.gaps import Gap
from numaward.model.wording import some

CRITICAL_PRIORITIES = {"system-cluster-critical": 2_000_000_000, "system-node-critical": 2_000_001_000}


def host_ports(spec: Field) -> list[str]:
    containers = [each for key in ("initContainers", "containers") for each in spec.get(key).items()]
    keys = ("hostPort", "containerPort") if spec.get("hostNetwork").boolean() else ("hostPort",)
    ports = [port.get(key).text() for each in containers for port in each.get("ports").items() for key in keys]
    return [port for port in dict.fromkeys(ports) if port not in ("", "0")]


def kubelet_checks(spec: Field) -> list[str]:
    """The fields for which the kubelet may refuse a pod whatever else runs."""
    fields = {
        "spec.os": spec.get("os").get("name").text() not in ("", "linux"),
        "sysctls": spec.get("securityContext").get("sysctls").value,
    }
    return [name for name, value in fields.items() if value]


def is_critical(spec: Field) -> bool:
    """Whether the kubelet evicts other pods to make room for this one."""
    if spec.get("priority").is_set:
        return spec.get("priority").integer(lowest=-(2**31)) >= min(CRITICAL_PRIORITIES.values())
    return spec.get("priorityClassName").text() in CRITICAL_PRIORITIES


def unchecked_fields(spec: Field) -> Iterator[Gap]:
    """A gap for each field that could keep the pod off the node. Mere preferences cannot."""
    affinity = spec.get("affinity")
    of_node = {"nodeSelector": spec.get("nodeSelector"), "nodeAffinity": affinity.get("nodeAffinity").get(REQUIRED)}
    if used := [name for name, field in of_node.items() if field.value]:
        yield Gap("node_selection_unchecked", " and ".join(used))
    if ports := host_ports(spec):
        yield Gap("host_ports_unchecked", some(ports))
    if used := kubelet_checks(spec):
        yield Gap("admission_unchecked", " and ".join(used))
    spreads, volumes = spec.get("topologySpreadConstraints").items(), spec.get("volumes").items()
    of_scheduler = {
        "podAffinity": affinity.get("podAffinity").get(REQUIRED).value,
        "podAntiAffinity": affinity.get("podAntiAffinity").get(REQUIRED).value,
        "topologySpreadConstraints": any(each.get("whenUnsatisfiable").text() != "ScheduleAnyway" for each in spreads),
        "schedulingGates": spec.get("schedulingGates").value,
        "schedulerName": spec.get("schedulerName").text() not in ("", "default-scheduler"),
        "persistent volumes": any({"persistentVolumeClaim", "ephemeral"} & each.mapping().keys() for each in volumes),
    }
    if (used := [name for name, value in of_scheduler.items() if value]) and not spec.get("nodeName").text():
        yield Gap("scheduling_unchecked", ", ".join(used))
