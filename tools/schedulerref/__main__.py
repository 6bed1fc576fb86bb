"""`make parity-scheduler`: record fresh cases, then compare. docs/scheduling.md describes it."""

from __future__ import annotations

import argparse
import gzip
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from .cases import generate
from .control_plane import PROGRAMS, UNSHARE, ControlPlane


def main() -> int:
    parser = argparse.ArgumentParser(prog="schedulerref", description="Compare plan with a real kube-scheduler.")
    parser.add_argument("programs", type=Path, help=f"the folder that holds {', '.join(PROGRAMS)}")
    parser.add_argument("--cases", type=int, default=60)
    parser.add_argument("--seed", type=int, default=0, help="of the first case")
    parser.add_argument("--save", type=Path, help="keep the recorded cases in this .jsonl.gz file")
    parser.add_argument("--inside", type=Path, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if missing := [name for name in PROGRAMS if not os.access(options.programs / name, os.X_OK)]:
        parser.error(f"{options.programs} lacks {', '.join(missing)}; conda-forge has kubernetes-server and etcd")
    if options.cases < 1:
        parser.error("--cases must be at least 1")
    if options.inside:
        plane = ControlPlane(options.programs.resolve(), options.inside)
        for seed in range(options.seed, options.seed + options.cases):
            print(json.dumps(plane.record(generate(seed))), flush=True)
            print(f"recorded case {seed}", file=sys.stderr)
        return 0
    with tempfile.TemporaryDirectory(prefix="schedulerref-") as folder:
        command = [*UNSHARE, sys.executable, "-m", "schedulerref", *sys.argv[1:], "--inside", folder]
        done = subprocess.run(command, stdout=subprocess.PIPE)
    if done.returncode:
        return 2
    if options.save:
        options.save.write_bytes(gzip.compress(done.stdout, mtime=0))
    return _report([json.loads(line) for line in done.stdout.splitlines()])


def _report(cases: list[dict]) -> int:
    from .compare import mismatches

    found = [line for case in cases for line in mismatches(case)]
    pods = sum(len(case["arrivals"]) for case in cases)
    print(
        *found, f"kube-scheduler {cases[0]['version']}: {len(cases)} cases, {pods} pods, {len(found)} differ", sep="\n"
    )
    return 1 if found else 0


sys.exit(main())
