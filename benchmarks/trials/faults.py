"""Makes each fault for real, and counts how often `numaward diagnose` names it first."""

from __future__ import annotations

import argparse
import json
import os
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path
from random import Random
from statistics import median
from typing import Any

from numaward.host.root import DirectoryRoot
from numaward.host.topology import read_machine
from numaward.model.findings import Rule
from trials.scenes import HEALTHY, SCENES, Draw
from trials.stage import build_server, set_stage

_SETTLE_SECONDS = 0.3
_WANTED_RATIO = 0.95


def run_trial(name: str, draw: Draw, server: Path, split_caches: bool) -> dict[str, Any]:
    scene, machine = SCENES[name], draw.machine
    one_cache = len(machine.l3_caches) == len(machine.numa_nodes) == 1
    split = one_cache and (split_caches or scene.expected is Rule.CPU_MIGRATION)
    pods = scene.pods(draw)
    with set_stage(server) as stage:
        for index, pod in reversed(list(enumerate(pods))):
            stage.run(f"pod-{index}", pod)
        time.sleep(_SETTLE_SECONDS)
        findings = stage.diagnose("pod-0", machine.online_cpus if split else None)
        disturbance = stage.disturbance()
    first = next((each["rule"] for each in findings if each["severity"] != "info"), None)
    return {
        "scene": name,
        "trial": draw.number,
        "right": first == scene.expected,
        "first": first,
        "pods": [str(pod) for pod in pods],
        "findings": [f"{each['severity']} {each['rule']}: {each['summary']}" for each in findings],
        "split_caches": split,
        **vars(disturbance),
        "load_average": round(os.getloadavg()[0], 1),
    }


def main() -> int:
    parser = argparse.ArgumentParser(prog="trials.faults", description=__doc__)
    parser.add_argument("--scene", action="append", choices=SCENES, help="default: all that this machine can make")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--trials", type=int, default=10, help="of each fault")
    parser.add_argument("--healthy", type=int, default=24, help="healthy workloads")
    parser.add_argument("--split-caches", action="store_true", help="show one L3 cache for each CPU in every scene")
    parser.add_argument("--server", type=Path, help="server.c, already built")
    options = parser.parse_args()
    root = DirectoryRoot(Path("/"))
    machine = read_machine(root)
    rows, faults, healthy = [], [], []
    with tempfile.TemporaryDirectory() as scratch:
        server = options.server or build_server(Path(scratch))
        for name in options.scene or SCENES:
            if not SCENES[name].possible(machine):
                rows.append(f"| {name} | this machine cannot make it | | |")
                continue
            results = []
            for number in range(options.healthy if name == HEALTHY else options.trials):
                draw = Draw(Random(f"{options.seed} {name} {number}"), machine, root, number)
                results.append(run_trial(name, draw, server, options.split_caches))
                print(json.dumps(results[-1]), file=sys.stderr, flush=True)
            if right := [each["right"] for each in results]:
                (healthy if name == HEALTHY else faults).extend(right)
                wrong = Counter(each["first"] or "nothing" for each in results if not each["right"])
                outside = median(each["outside_cores"] for each in results)
                instead = ", ".join(f"{n} {rule}" for rule, n in wrong.items())
                rows.append(f"| {name} | {sum(right)} of {len(right)} | {instead} | {outside:.1f} |")
    print("| Scene | Right | Named instead | CPUs busy outside the trial |", "|---|---|---|---|", *rows, sep="\n")
    return int(sum(faults) < _WANTED_RATIO * len(faults) or not all(healthy))


if __name__ == "__main__":
    sys.exit(main())
