"""Run scenarios on a real kubelet, each in a sandbox of its own. A trace is itself a valid scenario."""

from __future__ import annotations

import json
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from . import sandbox
from .catalogue import Catalogue
from .files import Json

TOOLS = Path(__file__).resolve().parents[1]
INSTALLED_KUBELET = TOOLS.parent / ".tools/bin/kubelet"

# A few runs in a thousand panic here, probably for want of the pod cgroups the sandbox goes without.
SANDBOX_CRASH = "doPodResizeAction"


@dataclass(frozen=True)
class Recorder:
    binary: str
    jobs: int = 1
    timeout: float = 60  # seconds for one pod
    timed: bool = False
    samples: Path | None = None
    logs: Path | None = None

    def record(self, scenarios: Sequence[Json], catalogue: Catalogue) -> Iterator[Json]:
        """One trace per scenario, in order. Where the harness itself failed, the scenario with `harness_error`."""
        version = kubelet_version(self.binary)
        archives = [catalogue.archive(scenario["machine"]) for scenario in scenarios]
        if self.logs:
            self.logs.mkdir(parents=True, exist_ok=True)
        with ThreadPoolExecutor(self.jobs) as pool:
            yield from pool.map(lambda scenario, archive: self._record(scenario, archive, version), scenarios, archives)

    def _record(self, scenario: Json, archive: Path, version: str) -> Json:
        with tempfile.TemporaryDirectory(prefix="kubeletref-") as scratch:
            sandbox.unpack(archive, Path(scratch, "machine"))
            job = {
                "scenario": scenario,
                "binary": self.binary,
                "version": version,
                "machine": str(Path(scratch, "machine")),
                "timeout": self.timeout,
                "timed": self.timed,
                "samples": self.samples and str(self.samples.resolve() / scenario["name"]),
                "log": self.logs and str(self.logs.resolve() / f"{scenario['name']}.log"),
            }
            command = [*sandbox.UNSHARE, sys.executable, "-B", "-m", "kubeletref.session"]
            for _attempt in range(3):
                done = subprocess.run(command, input=json.dumps(job), capture_output=True, text=True, cwd=TOOLS)
                if SANDBOX_CRASH not in done.stdout:
                    break
        if done.returncode:
            return scenario | {"harness_error": done.stderr.strip() or f"exit status {done.returncode}"}
        return dict(json.loads(done.stdout))


def find_kubelet() -> str:
    """$KUBELET, else the one from `make tools`, else one on PATH."""
    wanted = os.environ.get("KUBELET")
    binary = shutil.which(wanted) if wanted else shutil.which(INSTALLED_KUBELET) or shutil.which("kubelet")
    if not binary:
        raise SystemExit(f"{wanted or 'kubelet'}: no such program; run `make tools`, or set KUBELET to a binary")
    path = Path(binary).resolve()
    if hidden := next((folder for folder in sandbox.EMPTIED if path.is_relative_to(folder)), None):
        raise SystemExit(f"{path}: the sandbox hides {hidden}; copy the kubelet elsewhere, and set KUBELET to it")
    return str(path)


def kubelet_version(binary: str) -> str:
    """Asked in closed namespaces too, since the binary may be anything."""
    if problem := sandbox.unavailable():
        raise SystemExit(problem)
    done = subprocess.run([*sandbox.UNSHARE, binary, "--version"], capture_output=True, text=True)
    if not done.stdout.startswith("Kubernetes "):
        raise SystemExit(f"{binary}: --version does not name Kubernetes; set KUBELET to a kubelet for this machine")
    return done.stdout.split()[-1]
