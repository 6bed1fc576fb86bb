"""Asks NVML about the GPUs, from a child process.

No NVML call takes a timeout, and with a stuck driver one can block where even SIGKILL does not reach. A new process
each time also picks up a driver that was installed or upgraded since the last.
"""

import json
import math
import subprocess
import sys
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from numaward.host.nvml.facts import GpuFacts

DEADLINE_SECONDS = 30.0  # without persistence mode, waking each GPU takes seconds
COMMAND_DEADLINE_SECONDS = 15.0  # someone is waiting
_EXIT_SECONDS = 0.5
_PROBE = Path(__file__).with_name("probe.py")


@dataclass(frozen=True)
class GpuReport:
    """NVML's GPUs and problems. Both are empty on a machine without a driver."""

    gpus: tuple[GpuFacts, ...] = ()
    problems: tuple[str, ...] = ()


class Nvml:
    """Asks the running machine's driver, so it suits only a live root. One thread asks, and any may cancel."""

    def __init__(self, deadline_seconds: float = DEADLINE_SECONDS) -> None:
        self._deadline_seconds = deadline_seconds
        self._child: subprocess.Popen[bytes] | None = None

    def ask(self) -> GpuReport:
        if self._child and self._child.poll() is None:
            return GpuReport(problems=(f"the driver still holds process {self._child.pid}, which asked it last",))
        # -P: the probe's own folder must not shadow the standard library.
        command = [sys.executable, "-P", str(_PROBE), str(2 * math.ceil(self._deadline_seconds))]
        try:
            child = self._child = subprocess.Popen(
                command,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,  # a stuck child must not keep our own streams open
                start_new_session=True,
            )
        except OSError as error:
            return GpuReport(problems=(f"cannot start a process to ask the driver: {error.strerror}",))
        try:
            output, _ = child.communicate(timeout=self._deadline_seconds)
        except subprocess.TimeoutExpired as late:
            return _parse(late.output or b"", f"the driver did not answer in {self._deadline_seconds:g} s")
        finally:
            self.cancel()
            if child.stdout:
                child.stdout.close()
        if child.returncode:
            return _parse(output, f"the process that asks the driver ended with status {child.returncode}")
        return _parse(output)

    def cancel(self) -> None:
        """End the child, if there is one and it can be ended."""
        if child := self._child:
            child.kill()
            with suppress(subprocess.TimeoutExpired):
                child.wait(_EXIT_SECONDS)


def _parse(output: bytes, *failures: str) -> GpuReport:
    gpus, problems = [], []
    for line in output.splitlines():
        with suppress(ValueError, TypeError):  # a line cut short, or the library's own chatter
            fields = dict(json.loads(line))
            if "problem" in fields:
                problems.append(fields["problem"])
            else:
                gpus.append(GpuFacts.from_json(fields))
    return GpuReport(tuple(gpus), (*problems, *failures))
