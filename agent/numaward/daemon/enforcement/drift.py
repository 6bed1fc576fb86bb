"""Tells what is really amiss in the cgroups from what the runtime has yet to apply, or to tell. Pure."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

from numaward.model.runtime import CpuUpdate


@dataclass(frozen=True)
class Suspects:
    """What containers should have and were found without. The runtime applies updates after the reply, one by one."""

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


@dataclass(frozen=True)
class Absentees:
    """Started containers that have no cgroup. One that ends while the runtime takes a plugin in can end untold."""

    since: Mapping[str, float] = field(default_factory=dict)
    asked_about: frozenset[str] = frozenset()  # once each: inside a sandbox's own kernel, a container runs without one

    def after_look(self, absent: Collection[str], now: float, patience: float) -> tuple[Absentees, bool]:
        """Also whether it is time to ask the runtime."""
        since = {each: self.since.get(each, now) for each in absent if each not in self.asked_about}
        overdue = {each for each, time in since.items() if now >= time + patience}
        waiting = {each: time for each, time in since.items() if each not in overdue}
        return Absentees(waiting, self.asked_about.intersection(absent) | overdue), bool(overdue)
