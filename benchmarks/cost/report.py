"""Sets the figures against their targets."""

from __future__ import annotations

import math
import subprocess
import sys
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from cost.scene import Figures

MIB = 1 << 20


class Size(NamedTuple):
    pods: int
    threads: int = 10  # in each container


SMALL, USUAL, LARGE, THREADED = SIZES = Size(110), Size(250), Size(1000), Size(110, 100)

_HEAVY_IMPORTS = ("grpc", "google.protobuf", "yaml")
_LATENESS_SECONDS = 1  # of timers and of the witness


def describe(size: Size, figures: Figures) -> Iterator[str]:
    yield f"{size.pods} pods, {size.threads} threads in each container"
    for name, cost in (("numaward", figures.agent), ("cAdvisor", figures.cadvisor)):
        yield (
            f"  {name}: {cost.cpu_seconds:.3f} CPU s a minute, {cost.memory_bytes / MIB:.1f} MiB "
            f"with {cost.descriptors} descriptors, {cost.series} series"
        )
    yield f"  no thread went unread for more than {figures.longest_unread:.1f} s"
    if scrape := figures.scrape:
        yield (
            f"  CPU ms for {scrape.files} files: a scrape {scrape.agent * 1000:.1f}, C keeping descriptors "
            f"{scrape.loop_keeping * 1000:.1f}, C reopening {scrape.loop_reopening * 1000:.1f}"
        )
    for name, seconds in zip(("Allocate during scrapes", "the bare call"), figures.calls or (), strict=False):
        times = ", ".join(f"p{percent} {_percentile(seconds, percent) * 1000:.1f}" for percent in (50, 90, 99))
        yield f"  {name}, ms: {times}"


def judge(measured: Mapping[Size, Figures]) -> Iterator[tuple[bool, str]]:
    """Whether each target was met, as far as its sizes were measured."""
    if usual := measured.get(USUAL):
        yield _at_most(usual.agent.cpu_seconds / usual.cadvisor.cpu_seconds, 0.1, "of cAdvisor's CPU, 250 pods")
        scrape, (ours, bare) = usual.scrape, usual.calls
        yield _at_most(scrape.agent / scrape.loop_keeping, 3, "times a C loop that keeps descriptors, for a scrape")
        yield _at_most(scrape.agent / scrape.loop_reopening, 3, "times a C loop that reopens the files, for a scrape")
        yield _at_most(_percentile(ours, 99) / _percentile(bare, 99), 3, "times the bare call, for Allocate's p99")
        yield _at_most(usual.agent.memory_bytes / MIB, 100, "MiB, 250 pods")
    if large := measured.get(LARGE):
        yield _at_most(large.agent.memory_bytes / MIB, 100, "MiB, 1,000 pods")
        yield _at_most(large.agent.memory_bytes / large.cadvisor.memory_bytes, 1, "of cAdvisor's memory, 1,000 pods")
    for size, what in ((LARGE, "pods"), (THREADED, "threads")):
        if SMALL in measured and size in measured:
            growth = math.prod(size) / math.prod(SMALL)
            cost = measured[size].agent.cpu_seconds / measured[SMALL].agent.cpu_seconds
            yield _at_most(cost, 1.1 * growth, f"times the CPU, for {growth:.3g} times the {what}")
    unread = max(figures.longest_unread for figures in measured.values())
    yield _at_most(unread, 60 + _LATENESS_SECONDS, "s between two readings of a thread")
    yield _at_most(len(_loaded_by_help()), 0, f"of {', '.join(_HEAVY_IMPORTS)} are loaded by --help")


def _at_most(value: float, bound: float, meaning: str) -> tuple[bool, str]:
    return value <= bound, f"{value:.3g} {meaning}: at most {bound:.3g}"


def _percentile(values: list[float], percent: int) -> float:
    return sorted(values)[math.ceil(len(values) * percent / 100) - 1]


def _loaded_by_help() -> set[str]:
    command = [sys.executable, "-X", "importtime", "-m", "numaward", "--help"]
    lines = subprocess.run(command, capture_output=True, text=True, check=True).stderr.splitlines()
    return {line.rpartition("|")[2].strip() for line in lines}.intersection(_HEAVY_IMPORTS)
