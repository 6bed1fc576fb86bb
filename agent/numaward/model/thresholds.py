"""Every threshold of diagnosis. Users override them by name."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import dataclass, fields
from difflib import get_close_matches

from numaward.model.errors import InputError


@dataclass(frozen=True)
class Thresholds:
    min_periods: float = 20
    limit_throttled_ratio: float = 0.25
    limit_used_ratio: float = 0.8
    throttled_info_ratio: float = 0.01
    throttled_warning_ratio: float = 0.05
    throttled_severe_ratio: float = 0.5
    stranded_used_ratio: float = 0.8
    min_run_seconds: float = 1
    wait_ratio: float = 0.1
    wait_severe_ratio: float = 0.25
    busy_ratio: float = 0.7
    pool_busy_ratio: float = 0.85
    sibling_busy_ratio: float = 0.2
    migrations_per_cpu_second: float = 100
    steal_info_ratio: float = 0.02
    steal_ratio: float = 0.08
    interrupt_ratio: float = 0.1
    min_memory_bytes: float = 64 << 20
    remote_ratio: float = 0.2
    remote_severe_ratio: float = 0.5
    spread_ratio: float = 0.8
    foreign_ratio: float = 0.01
    foreign_per_second: float = 1000
    node_free_ratio: float = 0.1
    memory_pressure_ratio: float = 0.1
    memory_severe_ratio: float = 0.25
    limit_stall_ratio: float = 0.02
    refaults_per_second: float = 1000
    reclaim_stalls_per_second: float = 10
    compaction_stalls_per_second: float = 2
    hint_faults_per_cpu_second: float = 5000
    interrupts_per_second: float = 1000
    foreign_task_ratio: float = 0.05
    shootdowns_per_second: float = 1000
    frequency_ratio: float = 0.9
    idle_latency_us: float = 100

    @classmethod
    def parse(cls, settings: Iterable[str]) -> Thresholds:
        """The thresholds with `name=value` overrides applied. Raises InputError."""
        names, values = [each.name for each in fields(cls)], {}
        for setting in settings:
            name, _, text = (part.strip() for part in setting.partition("="))
            name = name.replace("-", "_")
            if name not in names:
                near = get_close_matches(name, names, n=1)
                way_out = f"did you mean {near[0]}?" if near else f"the names are {', '.join(names)}"
                raise InputError(f'--threshold: there is none called "{name[:60]}"; {way_out}')
            highest = 1 if name.endswith("_ratio") else math.inf
            try:
                values[name] = float(text)
            except ValueError:
                values[name] = math.nan
            if not 0 < values[name] <= highest:
                example = f"{name}={getattr(cls, name)}"
                wanted = "a number above 0" + " and at most 1" * (highest == 1)
                raise InputError(f'--threshold: "{setting[:60]}" needs {wanted}; write it like {example}')
        return cls(**values)
