"""Tells drift from an update that the runtime has yet to apply, which it does after the reply, one by one."""

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

from numaward.model.runtime import CpuUpdate

READ_SECONDS = 30.0  # between readings of the cgroups
SETTLE_SECONDS = 3.0  # a difference is drift once it has lasted this long
LONGEST_REPAIR_SECONDS = 600.0  # something that keeps writing cpusets must not keep the runtime synchronizing


@dataclass(frozen=True)
class Drift:
    """What the readings of the cgroups have shown. Times are monotonic."""

    since: Mapping[CpuUpdate, float] = field(default_factory=dict)  # what containers should have, and lack
    pool_changes: int = 0  # as counted just before the last reading
    count: int | None = None  # of containers that have drifted; None where that is not known
    unreported_starts: Mapping[str, float] = field(default_factory=dict)  # since when CREATED ones have had a cgroup
    read_at: float = -math.inf  # when the next reading is due
    all_applied: bool = False
    repair_at: float = -math.inf  # the earliest time for the next repair
    repair_pause: float = SETTLE_SECONDS

    def differences(self, wrong: Collection[CpuUpdate], now: float, pool_changes: int) -> dict[CpuUpdate, float]:
        """`since` after a reading. The shared containers' time starts again while the runtime is working on them."""
        progress = any(not each.lift_quota and each not in wrong for each in self.since)
        settling = progress or pool_changes != self.pool_changes
        kept = {each: time for each, time in self.since.items() if each.lift_quota or not settling}
        return {each: kept.get(each, now) for each in wrong}
