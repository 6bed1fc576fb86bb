"""Reads the state files that the kubelet's managers keep."""

from __future__ import annotations

from numaward.kubernetes.fields import Field
from numaward.model.settings import CpuCheckpoint


def parse_cpu_checkpoint(document: object) -> CpuCheckpoint:
    """The checksum is not checked: it covers Go's own rendering of the state, which changes between versions."""
    state = Field.of(document, "cpu_manager_state")
    return CpuCheckpoint(
        policy=state.get("policyName").required("give the kubelet's cpu_manager_state file").text(),
        shared_cpus=state.get("defaultCpuSet").ids(),
        entries={
            uid: {name: cpus.ids() for name, cpus in containers.entries()}
            for uid, containers in state.get("entries").entries()
        },
    )
