"""Makes each fault for real, counts how often `numaward diagnose` names it first, and follows its advice."""

from __future__ import annotations

import argparse
import json
import os
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from random import Random
from statistics import median

from numaward.host.root import DirectoryRoot
from numaward.host.topology import read_machine
from numaward.model.findings import Rule
from numaward.model.machine import Machine
from trials.cures import Finding, followed
from trials.draw import Draw
from trials.scenes import SCENES, Scene
from trials.scoring import Score, remaining, score, shortfalls
from trials.stage import Setup, build_server, set_stage

_SETTLE_SECONDS = 0.3
_MOST_ROUNDS = 3  # some advice is to double a limit and look again
_COLUMNS = "Scene", "Rules", "Right", "Named instead", "Bystander blamed", "Gone after the advice", "Outside CPUs"


def run_trial(name: str, draw: Draw, server: Path, *, split_caches: bool, cure: bool) -> tuple[Score, float]:
    """The score, and the CPUs that were busy outside the trial. All that was seen goes to standard error."""
    scene, machine, started = SCENES[name], draw.machine, time.monotonic()
    one_cache = len(machine.l3_caches) == len(machine.numa_nodes) == 1
    split = one_cache and (split_caches or Rule.CPU_MIGRATION in scene.faults)
    setup, rounds = scene.setup(draw), []
    with set_stage(server) as stage:

        def look(setup: Setup) -> Sequence[Finding]:
            stage.show(setup)
            time.sleep(_SETTLE_SECONDS)
            findings = stage.diagnose(scene.target, machine.online_cpus if split else None)
            if ended := stage.ended():
                raise RuntimeError(f"{name}: the server of {', '.join(ended)} ended before it was diagnosed")
            pods = {each: str(pod) for each, pod in setup.pods.items()}
            rounds.append({"pods": pods, "settings": setup.settings, "findings": list(map(_as_line, findings))})
            return findings

        findings = look(setup)
        result, disturbance = score(scene, findings), stage.disturbance()
        if cure and scene.faults and result.right:
            result = replace(result, cured=is_cured(scene, setup, findings, machine, look))
    record = {"scene": name, "trial": draw.number, **vars(result), "rounds": rounds, "split_caches": split}
    record |= {"load_average": round(os.getloadavg()[0], 1), "seconds": round(time.monotonic() - started)}
    print(json.dumps(record | vars(disturbance)), file=sys.stderr, flush=True)
    return result, disturbance.outside_cores


def is_cured(
    scene: Scene,
    setup: Setup,
    findings: Sequence[Finding],
    machine: Machine,
    look: Callable[[Setup], Sequence[Finding]],
) -> bool:
    for _ in range(_MOST_ROUNDS):
        before = setup
        for finding in remaining(scene, findings):
            if not finding["caused_by"]:
                setup = followed(setup, finding, machine)
        if setup == before:
            return False
        if not remaining(scene, findings := look(setup)):
            return True
    return False


def _as_line(finding: Finding) -> str:
    return f"{'effect: ' * bool(finding['caused_by'])}{finding['severity']} {finding['rule']}: {finding['summary']}"


def _row(name: str, scores: Sequence[Score], outside: Sequence[float]) -> Sequence[object]:
    wrong = Counter(each.first or "nothing" for each in scores if not each.right)
    cured = [each.cured for each in scores if each.cured is not None]
    return (
        name,
        ", ".join(SCENES[name].faults),
        f"{sum(each.right for each in scores)} of {len(scores)}",
        ", ".join(f"{count} {rule}" for rule, count in wrong.items()),
        sum(each.bystander_blamed for each in scores),
        f"{sum(cured)} of {len(cured)}" if cured else "",
        f"{median(outside):.1f}",
    )


def _options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="trials.faults", description=__doc__)
    parser.add_argument("--scene", action="append", choices=SCENES, help="default: all that this machine can make")
    parser.add_argument("--only-large", action="store_true", help="leave out the scenes that two CPUs can make")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--trials", type=int, default=1, help="of each fault")
    parser.add_argument("--cures", type=int, default=1, help="in how many trials of each the advice is followed")
    parser.add_argument("--healthy", type=int, default=15, help="workloads in each healthy scene")
    parser.add_argument("--disposable", action="store_true", help="scenes may change the whole node for their length")
    parser.add_argument("--split-caches", action="store_true", help="show one L3 cache for each CPU in every scene")
    parser.add_argument("--server", type=Path, help="server.c, already built")
    return parser.parse_args()


def main() -> int:
    options, root = _options(), DirectoryRoot(Path("/"))
    machine = read_machine(root)
    asked = options.scene or [name for name, scene in SCENES.items() if scene.needs or not options.only_large]
    possible = [name for name in asked if SCENES[name].possible(machine, disposable=options.disposable)]
    rows, scores = [_COLUMNS, ["---"] * len(_COLUMNS)], []
    with tempfile.TemporaryDirectory() as scratch:
        server = options.server or build_server(Path(scratch))
        for name in possible:
            count = options.trials if SCENES[name].faults else options.healthy
            draws = (Draw(Random(f"{options.seed} {name} {n}"), machine, root, n) for n in range(count))
            if results := [
                run_trial(name, draw, server, split_caches=options.split_caches, cure=draw.number < options.cures)
                for draw in draws
            ]:
                rows.append(_row(name, *zip(*results, strict=True)))
                scores += [each for each, _ in results]
    print(*(f"| {' | '.join(map(str, row))} |" for row in rows), "", sep="\n")
    if left_out := [name for name in asked if name not in possible]:
        print(f"These take another machine, or --disposable: {', '.join(left_out)}.")
    failures = shortfalls(scores) if scores else ["no trial was run"]
    print(f"Failed: {'; '.join(failures)}." if failures else f"Passed, in {len(scores)} trials.")
    return int(bool(failures))


if __name__ == "__main__":
    sys.exit(main())
