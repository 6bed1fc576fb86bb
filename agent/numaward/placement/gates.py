"""Which feature gates are on, given the settings and the release."""

from numaward.model.settings import KubeletSettings
from numaward.placement.releases import KubeletRelease, Stage

QUOTA_GATE = "DisableCPUQuotaWithExclusiveCPUs"
GROUP_GATES = {Stage.ALPHA: "AllAlpha", Stage.BETA: "AllBeta", Stage.BETA_OFF: "AllBeta"}


def gate_is_on(gate: str, settings: KubeletSettings, release: KubeletRelease) -> bool:
    """The gate's own setting, else that of AllAlpha or AllBeta, else its default. A removed gate's feature is on."""
    stage, written = release.gates.get(gate), settings.feature_gates
    if stage is None or stage in (Stage.GA, Stage.REMOVED):
        return stage is not None
    default = stage not in (Stage.ALPHA, Stage.BETA_OFF)
    return written.get(gate, written.get(GROUP_GATES.get(stage, gate), default))
