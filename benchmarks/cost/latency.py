"""Times Allocate while the agent is being scraped, and the bare call while it is not."""

from __future__ import annotations

import random
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import grpc

from cost import bare_grpc
from cost.programs import Exporter
from numaward.client import Client
from numaward.daemon.metrics.exporter import REUSE_SECONDS

_CALLS = 400
_WARM_UP_CALLS = 10
_PAUSE_SECONDS = 0.01  # at most, before a call, so that calls meet every part of a scrape
_REQUEST = bytes(512)


def time_calls(agent: Exporter, folder: Path) -> tuple[list[float], list[float]]:
    """Seconds for each Allocate, and for as many bare calls. They take turns, and so meet the same disk and load."""
    chance, allocations, commits = random.Random(0), [], []
    with ExitStack() as cleanup:
        command = [sys.executable, bare_grpc.__file__, folder / "bare.sock", folder / "bare.db"]
        cleanup.callback(cleanup.enter_context(server := subprocess.Popen(command)).kill)
        (agent.cgroup.folders[0] / "cgroup.procs").write_text(str(server.pid))  # the same claim on the CPUs
        channel = cleanup.enter_context(grpc.insecure_channel(f"unix:{folder}/bare.sock"))
        commit = channel.unary_unary(f"/{bare_grpc.SERVICE}/{bare_grpc.METHOD}")
        client = cleanup.enter_context(Client(folder / "agent.sock"))
        scraper = cleanup.enter_context(ThreadPoolExecutor(1))
        while len(allocations) < _WARM_UP_CALLS + _CALLS:
            scrape = scraper.submit(agent.get, "/metrics")
            while True:
                time.sleep(chance.uniform(0, _PAUSE_SECONDS))
                if scrape.done():
                    break
                began = time.perf_counter()
                decision = client.allocate(cpus=1, pod=f"bench/pod-{len(allocations)}")
                allocations.append(time.perf_counter() - began)
                if not decision.admitted:
                    sys.exit(f"the agent refused one CPU: {decision.message}")
                client.release(decision.allocation_id)
            scrape.result()
            fresh_at = time.monotonic() + REUSE_SECONDS  # from then on, a scrape reads the node again
            while len(commits) < len(allocations):
                time.sleep(chance.uniform(0, _PAUSE_SECONDS))
                began = time.perf_counter()
                commit(_REQUEST, timeout=60, wait_for_ready=True)
                commits.append(time.perf_counter() - began)
            time.sleep(max(0, fresh_at - time.monotonic()))
    return allocations[_WARM_UP_CALLS:], commits[_WARM_UP_CALLS:]
