"""Checks a change to the kubelet against one node."""

import posixpath
from dataclasses import replace

from numaward.host.root import Root
from numaward.kubernetes.kubelet.given import GivenSettings
from numaward.model.cgroups import CGROUP_TOP, CgroupMounts
from numaward.model.errors import InputError
from numaward.model.kubelet import CPU_CHECKPOINT, MEMORY_CHECKPOINT, SettingsSource, minor_version, moved
from numaward.model.preflight import NodePods, Preflight, PresentNode, Proposal
from numaward.placement.preflight.verdict import preflight
from numaward.sampling.node import NodeReading
from numaward.state.kubelet.node import devices_of


def check_node(
    present: PresentNode, written: GivenSettings | None, version: str | None, pods: NodePods | None, name: str | None
) -> Preflight:
    """The verdict on the `written` settings, or else the present ones, under a minor `version`. Raises InputError."""
    if written:
        wanted = written.proposal(present, version or present.kubelet_version)
    elif present.settings:
        wanted = Proposal(present.settings, present.settings.fail_cgroup_v1, keeps_settings=True)
    else:
        raise InputError("the node's present kubelet settings are not known; give them with --kubelet-config")
    return preflight(replace(wanted, kubelet_version=version), present, pods, name)


def present_node(root: Root, reading: NodeReading) -> PresentNode:
    kubelet, mounts = reading.kubelet, CgroupMounts.among(root.names(CGROUP_TOP))
    return PresentNode(
        machine=reading.machine,
        devices=devices_of(reading.machine, kubelet),
        cgroup_version=mounts.version if mounts else None,
        has_kubelet=kubelet.present,
        kubelet_version=minor_version(kubelet.version) if kubelet.version else None,
        settings=None if kubelet.assumed_fields else kubelet.settings,
        kubelet_folder=kubelet.folder,
        settings_have_defaults=kubelet.settings_source is SettingsSource.CONFIGZ,
        cpu_checkpoint=kubelet.cpu_checkpoint,
        memory_checkpoint=kubelet.memory_checkpoint,
        malformed_checkpoints=tuple(
            posixpath.basename(file)
            for file in (CPU_CHECKPOINT, MEMORY_CHECKPOINT)
            if any(moved(file, kubelet.folder) in problem for problem in kubelet.checkpoint_problems)
        ),
    )
