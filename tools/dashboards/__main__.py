"""Writes the chart's dashboards and rules, or with --check tells whether they are up to date."""

from __future__ import annotations

import argparse
import sys
from pathlib import Path

from dashboards.grafana import dashboard_json
from dashboards.queries import BOARDS
from dashboards.rule_file import rule_file

CHART = Path(__file__).resolve().parents[2] / "deploy" / "helm" / "numaward"


def main(arguments: list[str], chart: Path = CHART) -> int:
    parser = argparse.ArgumentParser(prog="python -m dashboards", description=__doc__)
    parser.add_argument("--check", action="store_true", help="write nothing, and exit 1 if a file is out of date")
    check = parser.parse_args(arguments).check
    files = {chart / "dashboards" / f"{board.name}.json": dashboard_json(board, BOARDS) for board in BOARDS}
    files[chart / "rules" / "numaward.yaml"] = rule_file()
    stale = [path for path, text in files.items() if not path.exists() or path.read_text() != text]
    for path in stale:
        if check:
            print(f"{path} is out of date; run `PYTHONPATH=tools python -m dashboards`", file=sys.stderr)
        else:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(files[path])
    return 1 if check and stale else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
