"""What can be learnt of a running kubelet, and where it keeps its files."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum

from numaward.model.decision import MemoryBlock, PlacedPod, PluginDevice
from numaward.model.errors import InputError
from numaward.model.idset import IdSet
from numaward.model.pod import PodRef
from numaward.model.settings import CpuCheckpoint, DeviceCheckpoint, KubeletSettings, MemoryCheckpoint

# Under a root.
FOLDER = "var/lib/kubelet"
SOCKET = f"{FOLDER}/pod-resources/kubelet.sock"
CPU_CHECKPOINT = f"{FOLDER}/cpu_manager_state"
MEMORY_CHECKPOINT = f"{FOLDER}/memory_manager_state"
DEVICE_CHECKPOINT = f"{FOLDER}/device-plugins/kubelet_internal_checkpoint"

_VERSION = re.compile(r"v?([0-9]{1,3}\.[0-9]{1,3})(\.[0-9]{1,4})?([-+][-+.0-9A-Za-z]{1,60})?")


@dataclass(frozen=True)
class Allocatable:
    """What the kubelet may hand out, whether or not it is in use."""

    cpus: IdSet  # empty unless its CPU policy is static
    devices: tuple[PluginDevice, ...] = ()
    memory: tuple[MemoryBlock, ...] = ()  # empty unless its memory policy is Static


@dataclass(frozen=True, order=True)
class ClaimedDevice:
    """A device that a container holds through a ResourceClaim (DRA). The Topology Manager takes no notice of it."""

    pod: PodRef
    container: str
    claim: str
    driver: str
    pool: str
    name: str


@dataclass(frozen=True)
class PodResources:
    """What the PodResources service tells. It knows no UIDs, no requests and no plain init containers."""

    allocatable: Allocatable
    pods: tuple[PlacedPod, ...] = ()
    claimed: tuple[ClaimedDevice, ...] = ()


@dataclass(frozen=True)
class SeenPod:
    """A pod that has a cgroup."""

    ref: PodRef  # with its UID, and a namespace and name if a log names it
    guaranteed: bool
    alive: bool  # its sandbox or a container has a cgroup
    started: frozenset[str] = frozenset()  # the containers that have a log link
    ended: frozenset[str] = frozenset()  # those of them that have no cgroup
    cpusets: Mapping[str, IdSet] = field(default_factory=dict)  # by container; read only where the socket is silent


@dataclass(frozen=True)
class Census:
    """What cgroups and log links add to that."""

    pods: tuple[SeenPod, ...] = ()
    shared_cpus: IdSet | None = None  # the cpuset in force on a container that cannot have CPUs of its own


class SettingsSource(StrEnum):
    CONFIGZ = "configz"  # the running kubelet
    FILES = "files"  # its command line and files, as found on the node
    OPTION = "option"  # --kubelet-config


@dataclass(frozen=True)
class KubeletFacts:
    """What was last learnt of the node's kubelet."""

    present: bool
    settings: KubeletSettings | None = None
    resources: PodResources | None = None
    settings_problem: str = "its configuration was not found"  # where there are no `settings`
    resources_problem: str = "its PodResources socket was not found"  # where there are no `resources`
    unasked: bool = False  # it has a socket, and the first answer is still to come
    was_static: bool = False  # it said so, and has not said otherwise for long enough to be believed
    was_none: bool = False  # it said so, and cannot have changed its policy since, or has only just restarted
    version: str | None = None  # such as v1.34.3
    cpu_checkpoint: CpuCheckpoint | None = None
    memory_checkpoint: MemoryCheckpoint | None = None
    device_checkpoint: DeviceCheckpoint | None = None
    checkpoint_problems: tuple[str, ...] = ()  # one for each that is there but malformed
    census: Census | None = None  # None where the pods' cgroups cannot be seen
    settings_source: SettingsSource = SettingsSource.FILES  # where there are `settings`
    supposed: bool = False  # the root shows no sign of it, but its settings were named
    node_name: str = ""  # where NUMAWARD_NODE_NAME gives it
    folder: str = FOLDER  # its --root-dir, under the root
    assumed_fields: tuple[str, ...] = ()  # of `settings`, where they are a patch over unknown ones


def moved(path: str, folder: str) -> str:
    """The socket's or a checkpoint's path under another --root-dir. The device manager's files never move."""
    return folder + path.removeprefix(FOLDER)


def minor_version(version: str, place: str = "--kubelet-version") -> str:
    """1.34 for v1.34.3-gke.100. Raises InputError, which names `place`."""
    if not (match := _VERSION.fullmatch(version)):
        raise InputError(f"{place}: {version[:40]!r} is not a version; write it like 1.34 or v1.34.3")
    return match[1]
