"""Runs trials.faults, with the same arguments, on the node that the end-to-end tests use, which it may disturb."""

from __future__ import annotations

import shlex
import sys
import tempfile
from pathlib import Path

from tests.e2e.agents import HOME, install
from tests.e2e.cluster import Cluster
from trials.stage import build_server


def main() -> int:
    cluster = Cluster()
    with tempfile.TemporaryDirectory() as scratch:
        library = Path(scratch)
        (library / "trials").mkdir()
        for source in Path(__file__).parent.glob("*.py"):
            (library / "trials" / source.name).write_bytes(source.read_bytes())
        build_server(library)
        try:
            install(cluster, library)
            trials = f"python3 -m trials.faults --disposable --server {HOME}/lib/server {shlex.join(sys.argv[1:])}"
            with cluster.started_on_node(f"PYTHONPATH={HOME}/lib {trials}") as process:
                sys.stdout.writelines(process.stdout)
        finally:
            cluster.on_node(f"rm -rf {HOME}")
    return process.returncode


if __name__ == "__main__":
    sys.exit(main())
