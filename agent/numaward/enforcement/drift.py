"""Tells drift from an update that the runtime has yet to apply, which it does after the reply, one by one. Pure."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

from numaward.model.runtime import CpuUpdate


@dataclass(frozen=True)
class Suspects:
    """What containers should have and were found without."""

    since: Mapping[CpuUpdate, float] = field(default_factory=dict)
    pool_changes: int = 0  # before their cgroups were read

    def after_look(self, wrong: Collection[CpuUpdate], now: float, pool_changes: tuple[int, int]) -> Suspects:
        """`pool_changes` is counted before and after the look. A pool can change and come back to the same CPUs."""
        before, after = pool_changes
        progress = any(not each.lift_quota and each not in wrong for each in self.since)
        settling = progress or after != self.pool_changes
        kept = {each: time for each, time in self.since.items() if each.lift_quota or not settling}
        return Suspects({each: kept.get(each, now) for each in wrong}, before)

    def lasting(self, now: float, seconds: float) -> set[CpuUpdate]:
        return {each for each, time in self.since.items() if now >= time + seconds}
