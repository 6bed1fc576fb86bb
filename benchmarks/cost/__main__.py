"""Runs the agent beside cAdvisor on nodes of real cgroups, and says which targets it meets."""

from __future__ import annotations

import argparse
import os
import sys
import tempfile
from pathlib import Path

from cost import namespace, programs, report
from cost.plot import draw
from cost.scene import measure


def main() -> int:
    parser = argparse.ArgumentParser(prog="make bench", description=__doc__)
    parser.add_argument("--pods", type=int, choices=sorted({size.pods for size in report.SIZES}), help="default: all")
    parser.add_argument("--cadvisor", type=Path, metavar="PROGRAM", help="default: fetch Debian 11's")
    parser.add_argument("--plot", type=Path, metavar="FILE", help="draw the figures as SVG")
    parser.add_argument("--enclosed", type=Path, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.enclosed:
        return _run(options)
    namespace.check_machine()
    with tempfile.TemporaryDirectory(prefix="numaward-bench-") as scratch:
        programs.prepare(Path(scratch), options.cadvisor)
        again = [sys.executable, "-u", "-m", "cost", *sys.argv[1:], "--enclosed", scratch]
        return namespace.run_enclosed(again, Path(scratch))


def _run(options: argparse.Namespace) -> int:
    programs.raise_descriptor_limit()
    print(f"Python {sys.version.split()[0]}, Linux {os.uname().release}, {os.cpu_count()} CPUs\n")
    measured = {}
    for size in report.SIZES:
        if options.pods in (None, size.pods):
            measured[size] = measure(options.enclosed, *size, in_detail=size == report.USUAL)
            print(*report.describe(size, measured[size]), f"  load {os.getloadavg()[0]:.1f}\n", sep="\n")
    verdicts = list(report.judge(measured))
    for met, text in verdicts:
        print(f"{'met' if met else 'MISSED':<7}{text}")
    if options.plot:
        options.plot.write_text(draw({size.pods: each for size, each in measured.items() if size != report.THREADED}))
    return 0 if all(met for met, _ in verdicts) else 1


if __name__ == "__main__":
    try:
        sys.exit(main())
    except KeyboardInterrupt:
        sys.exit(130)
