"""Measures the agent and its peers on one node."""

from __future__ import annotations

import gzip
import re
import statistics
import subprocess
import sys
import time
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from trials.stage import Cgroup

from cost.latency import time_calls
from cost.namespace import CONTROLLERS, MOUNTS, TOP
from cost.node import CONTAINERS, THROTTLED, build_node
from cost.programs import Exporter, start_agent, start_cadvisor
from cost.witness import Witness
from numaward.daemon.metrics.exporter import REUSE_SECONDS

SCRAPE_SECONDS = 15
_WARM_UP_SCRAPES = 3  # until the throttled containers are found and sampled
_MINUTES, _MINUTES_IN_DETAIL = 2, 5  # five include the agent's rarest chores
_TIMED_SCRAPES = 15


@dataclass(frozen=True)
class Cost:
    cpu_seconds: float  # a minute
    memory_bytes: int
    descriptors: int
    series: int


@dataclass(frozen=True)
class ScrapeCost:
    """CPU seconds."""

    agent: float
    loop_keeping: float
    loop_reopening: float
    files: int


@dataclass(frozen=True)
class Figures:
    agent: Cost
    cadvisor: Cost
    longest_unread: float  # seconds, of any thread
    scrape: ScrapeCost | None
    calls: tuple[list[float], list[float]] | None  # Allocate's seconds, and the bare call's


def measure(programs: Path, pods: int, threads: int, *, in_detail: bool) -> Figures:
    folder = programs / f"{pods}x{threads}"
    folder.mkdir()
    minutes = _MINUTES_IN_DETAIL if in_detail else _MINUTES
    with ExitStack() as cleanup:
        thread_folders = build_node(programs / "service", pods, threads, cleanup)
        system = Cgroup(MOUNTS, "/system", cleanup)
        cadvisor = start_cadvisor(programs / "cadvisor", folder, system, cleanup)
        agent = start_agent(folder, system, cleanup)
        both = agent, cadvisor
        _scrape_regularly(both, _WARM_UP_SCRAPES)
        with Witness(thread / "schedstat" for thread in thread_folders) as witness:
            began, before = time.monotonic(), [each.cpu_seconds() for each in both]
            pages = _scrape_regularly(both, minutes * 60 // SCRAPE_SECONDS)
            after, passed = [each.cpu_seconds() for each in both], (time.monotonic() - began) / 60
        costs = [
            Cost((end - start) / passed, each.memory_bytes(), each.descriptors(), _count(page, "[a-z]"))
            for each, start, end, page in zip(both, before, after, pages, strict=True)
        ]
        _check_work(*pages, pods * len(CONTAINERS))
        cadvisor.process.terminate()
        scrape = _scrape_cost(agent, programs / "read_loop", folder / "files") if in_detail else None
        return Figures(*costs, witness.longest_unread(), scrape, time_calls(agent, folder) if in_detail else None)


def _scrape_regularly(exporters: tuple[Exporter, ...], times: int) -> list[str]:
    """They take turns, evenly spaced. Returns the last page of each."""
    due, pages = time.monotonic(), {}
    for exporter in exporters * times:
        pages[exporter] = exporter.get("/metrics")
        due += SCRAPE_SECONDS / len(exporters)
        time.sleep(max(0, due - time.monotonic()))
    return [gzip.decompress(page).decode() for page in pages.values()]


def _check_work(ours: str, theirs: str, containers: int) -> None:
    """A program that left work undone would look cheap."""
    throttled = 'container="app",namespace="shop",pod="[^"]*",rule="(limit-too-low|bursts-throttled|quota-stranded)"'
    for page, pattern, wanted in (
        (ours, "numaward_container_cpu_usage_seconds_total", containers),
        (ours, "numaward_container_memory_numa_bytes", containers),
        (ours, "numaward_container_threads_waiting_seconds_total", containers),
        (ours, "numaward_findings{" + throttled, THROTTLED),
        (ours, 'numaward_container_cpu_advised_limit_cores{bound="low"', THROTTLED),
        (theirs, "container_cpu_cfs_periods_total", containers),
    ):
        if (found := _count(page, pattern)) < wanted:
            sys.exit(f"a scrape has {found} series like {pattern}, and should have {wanted}")
    if failure := re.search(r"^numaward_collection_errors_total\S* [1-9].*", ours, re.MULTILINE):
        sys.exit(f"the agent could not read everything: {failure[0]}")


def _count(page: str, pattern: str) -> int:
    return len(re.findall(f"^{pattern}", page, re.MULTILINE))


def _scrape_cost(agent: Exporter, read_loop: Path, listing: Path) -> ScrapeCost:
    """Medians. The three take turns, each after a pause in which the containers run and caches cool."""
    files = [file for name in CONTROLLERS for file in (TOP / name).rglob("*") if file.is_file()]
    for _ in range(3):  # leaves those that every scrape reads, without the agent's occasional ones
        time.sleep(REUSE_SECONDS)
        with Witness(files) as witness:
            agent.get("/metrics")
        files = witness.files_read()
    listing.write_text("".join(f"{file}\n" for file in files))

    def scrape() -> float:
        before = agent.cpu_seconds()
        agent.get("/metrics")
        time.sleep(0.01)  # a thread's time is booked when it stops running
        return agent.cpu_seconds() - before

    def read(loop: subprocess.Popen[bytes]) -> float:
        loop.stdin.write(b"\n")
        return float(loop.stdout.readline())

    with ExitStack() as cleanup:
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
        keeping, reopening = (
            cleanup.enter_context(subprocess.Popen([read_loop, way, listing], **pipes)) for way in ("keep", "reopen")
        )
        times = {scrape: [], (lambda: read(keeping)): [], (lambda: read(reopening)): []}
        for _ in range(_TIMED_SCRAPES):
            for step, seconds in times.items():
                time.sleep(REUSE_SECONDS)
                seconds.append(step())
    return ScrapeCost(*map(statistics.median, times.values()), len(files))
