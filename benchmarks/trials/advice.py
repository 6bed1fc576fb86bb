"""Runs a bursty server under a quota, under the limit that `numaward diagnose` then advises, and under none."""

from __future__ import annotations

import argparse
import json
import sys
import tempfile
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from random import Random
from typing import Any

from numaward.host.root import DirectoryRoot
from numaward.host.topology import read_machine
from numaward.model.findings import Rule
from trials.cures import cpu_limit
from trials.draw import Draw
from trials.scenes import bursts_under_limit
from trials.stage import Disturbance, Pod, build_server, set_stage

_SECONDS = 10  # diagnosis sees about half, so the advice must also hold for bursts that it has not seen
_REPEATS = 3  # in turn, and the median counts: one hiccup of the machine decides a single run's p99
_WANTED_RATIO = 1.25
_USUAL_ALERT = 0.25  # throttled periods among active ones
_COLUMNS = (
    "Limit",
    "Named first",
    "Throttled",
    "25% alert",
    "Advised",
    "p99 limited",
    "p99 advised",
    "p99 unlimited",
    "Ratio",
    "Throttled after",
    "Outside",
    "Steal",
)


@dataclass(frozen=True)
class Run:
    p99_ms: float
    throttled_ratio: float  # of the container's own cpu.stat, which is what the usual alert reads
    disturbance: Disturbance
    findings: list[dict[str, Any]]


def serve(server: Path, pod: Pod, *, diagnosed: bool = False) -> Run:
    with set_stage(server) as stage:
        running = stage.run("server", replace(pod, server=f"{pod.server} -s {_SECONDS}"))
        findings = stage.diagnose("server") if diagnosed else []
        p99_ms = float(running.process.communicate()[0])
        counted = running.container.throttling()
        return Run(p99_ms, (counted.throttled_periods or 0) / (counted.periods or 1), stage.disturbance(), findings)


def run_trial(server: Path, pod: Pod) -> bool:
    limited = serve(server, pod, diagnosed=True)
    first = limited.findings[0] if limited.findings else None
    limit = cpu_limit(first, pod.limit) if first else pod.limit
    pairs = [[serve(server, replace(pod, limit=each)) for each in (limit, None)] for _ in range(_REPEATS)]
    advised, unlimited = (sorted(runs, key=lambda run: run.p99_ms)[_REPEATS // 2] for runs in zip(*pairs, strict=True))
    print(json.dumps([str(pod), asdict(limited), [list(map(asdict, pair)) for pair in pairs]]), file=sys.stderr)
    ratio = advised.p99_ms / unlimited.p99_ms
    _print_row(
        pod.limit,
        f"{first['rule']} ({first['severity']})" if first else "nothing",
        f"{limited.throttled_ratio:.0%}",
        "fires" if limited.throttled_ratio > _USUAL_ALERT else "silent",
        "no change" if limit == pod.limit else limit or "no limit",
        *(f"{run.p99_ms:.0f}" for run in (limited, advised, unlimited)),
        f"{ratio:.2f}",
        f"{advised.throttled_ratio:.0%}",
        f"{advised.disturbance.outside_cores:.1f}, {unlimited.disturbance.outside_cores:.1f}",
        f"{advised.disturbance.steal_ratio:.0%}, {unlimited.disturbance.steal_ratio:.0%}",
    )
    return first is not None and first["rule"] == Rule.BURSTS_THROTTLED and ratio <= _WANTED_RATIO


def _print_row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def main() -> int:
    parser = argparse.ArgumentParser(prog="trials.advice", description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--trials", type=int, default=6)
    options = parser.parse_args()
    root = DirectoryRoot(Path("/"))
    machine = read_machine(root)
    _print_row(*_COLUMNS)
    _print_row(*("---" for _ in _COLUMNS))
    with tempfile.TemporaryDirectory() as scratch:
        server = build_server(Path(scratch))
        draws = (Draw(Random(f"{options.seed} advice {n}"), machine, root, n) for n in range(options.trials))
        worked = [run_trial(server, bursts_under_limit(draw)) for draw in draws]
    print(f"\nNamed, and cured to within {_WANTED_RATIO} times the unlimited p99: {sum(worked)} of {len(worked)}.")
    return int(not all(worked))


if __name__ == "__main__":
    sys.exit(main())
