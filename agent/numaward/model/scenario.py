"""A node's configuration, and the pods that come and go on it."""

from __future__ import annotations

from dataclasses import dataclass

from numaward.model.decision import PluginDevice
from numaward.model.pod import Pod, PodRef
from numaward.model.settings import CpuCheckpoint, KubeletSettings


@dataclass(frozen=True)
class Scenario:
    settings: KubeletSettings
    devices: tuple[PluginDevice, ...] = ()  # in the order in which their plugins prefer them
    checkpoint: CpuCheckpoint | None = None  # what the kubelet finds when it starts
    steps: tuple[Pod | PodRef, ...] = ()  # a Pod arrives; a PodRef leaves
