"""Reads a scenario for `simulate`. One line of a recorded trace is a scenario; its results are never read."""

from dataclasses import dataclass
from pathlib import Path

from numaward.kubernetes.documents.fields import Field, shortened
from numaward.kubernetes.documents.reader import name_of, parse_documents, read_bytes
from numaward.kubernetes.kubelet.checkpoints import parse_cpu_checkpoint
from numaward.kubernetes.kubelet.config import parse_kubelet_settings
from numaward.kubernetes.manifests.objects import DEFAULT_NAMESPACE, only_workload
from numaward.model.decision import PluginDevice
from numaward.model.errors import InputError
from numaward.model.idset import MAX_ID, IdSet
from numaward.model.kubelet import minor_version
from numaward.model.pod import Pod, PodRef, with_container_defaults
from numaward.model.settings import CpuCheckpoint, KubeletSettings


@dataclass(frozen=True)
class Scenario:
    settings: KubeletSettings
    devices: tuple[PluginDevice, ...] = ()  # in the order in which their plugins prefer them
    checkpoint: CpuCheckpoint | None = None  # what the kubelet finds when it starts
    steps: tuple[Pod | PodRef, ...] = ()  # a Pod arrives; a PodRef leaves
    kubelet_version: str | None = None  # as written, such as v1.31.4


def read_scenario(path: Path) -> Scenario:
    documents = parse_documents(read_bytes(path), name_of(path))
    if len(documents) != 1:
        cause = f"holds {len(documents)} documents" if documents else "is empty"
        raise InputError(f"{name_of(path)}: {cause}; give one scenario, with `config` and `steps`")
    return parse_scenario(documents[0])


def parse_scenario(document: object) -> Scenario:
    scenario = Field.of(document, "scenario")
    config = scenario.get("config").required("a scenario needs the kubelet's settings, or {} for its defaults")
    checkpoint = scenario.get("cpu_checkpoint")
    return Scenario(
        settings=parse_kubelet_settings(config),
        devices=_devices(scenario.get("devices")),
        checkpoint=parse_cpu_checkpoint(checkpoint) if checkpoint.is_set else None,
        steps=_steps(scenario.get("steps").required("list steps such as `- add: POD` and `- remove: NAME`")),
        kubelet_version=_version(scenario.get("kubelet")),
    )


def _version(written: Field) -> str | None:
    if not written.is_set:
        return None
    lost_zero = isinstance(written.value, float) and written.value in (1.2, 1.3, 1.4)  # as a JSON number, 1.30 is 1.3
    version = written.text() + "0" * lost_zero
    minor_version(version, written.place)
    return version


def _devices(listed: Field) -> tuple[PluginDevice, ...]:
    devices: dict[tuple[str, str], PluginDevice] = {}
    for device in listed.items():
        device.allow_only("resource", "id", "numa")
        resource = device.get("resource").required("name it like nvidia.com/gpu").text()
        name = device.get("id").required("give each device an id").text()
        if (resource, name) in devices:
            raise device.get("id").error(f'"{shortened(name)}" is listed twice; give each device its own id')
        nodes = IdSet(node.integer(highest=MAX_ID) for node in device.get("numa").items())
        devices[resource, name] = PluginDevice(resource, name, nodes)
    return tuple(devices.values())


def _steps(listed: Field) -> tuple[Pod | PodRef, ...]:
    """The arrivals and departures. As in the traces, pods are not validated and get only their containers' defaults."""
    steps: list[Pod | PodRef] = []
    added: dict[str, PodRef] = {}
    for step in listed.items():
        add, remove = step.get("add"), step.get("remove")
        if add.is_set == remove.is_set:
            raise step.error("must do one thing; write `add: POD` or `remove: NAME`")
        if add.is_set:
            pod = with_container_defaults(only_workload([add], add.place).as_written())
            added[str(pod.ref)] = pod.ref
            steps.append(pod)
            continue
        name = remove.text() if "/" in remove.text() else f"{DEFAULT_NAMESPACE}/{remove.text()}"
        if name not in added:
            raise remove.error(f"no earlier step adds {shortened(name)}; write an added pod's NAME or NAMESPACE/NAME")
        steps.append(added[name])
    return tuple(steps)
