"""Measures the CPU that sampling a full set of throttled containers takes, beside a thread that only wakes as often."""

from __future__ import annotations

import tempfile
import time
from pathlib import Path

from numaward.host.root import DirectoryRoot
from numaward.host.topology import read_machine
from numaward.sampling.bursts import MOST_FOLLOWED, BurstSampler
from numaward.sampling.sampler import Sampler
from trials.stage import PERIOD_US, Pod, build_server, set_stage

_SECONDS = 20


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch, set_stage(build_server(Path(scratch))) as stage:
        root = DirectoryRoot(stage.root)
        machine, sampler, bursts = read_machine(root), Sampler(root), BurstSampler(root)
        before = sampler.sample(machine)
        for number in range(MOST_FOLLOWED):
            stage.run(f"pod-{number}", Pod(f"-w 5000 -e 1000000 -r {number}", limit=0.02))
        time.sleep(2)
        bursts.follow(before, sampler.sample(machine))
        start = time.process_time()
        for _ in range(_SECONDS * 10**6 // PERIOD_US):
            time.sleep(PERIOD_US / 1e6)
        woken = time.process_time()
        bursts.start()
        time.sleep(_SECONDS)
        bursts.stop()
        sampled = time.process_time()
        advised = len(bursts.advice())
        advising = time.process_time() - sampled
    print(f"Waking once a period: {(woken - start) / _SECONDS:.2%} of a core")
    print(f"Sampling {advised} containers and their pods: {(sampled - woken) / _SECONDS:.2%} of a core")
    print(f"Advice from {_SECONDS} s of samples: {advising * 1000:.1f} ms")


if __name__ == "__main__":
    main()
