"""Takes a snapshot: runs our own readers over a node twice, and keeps what they read and what they were told."""

import json
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path

from numaward import __version__
from numaward.host import snapshot
from numaward.host.nvml.client import COMMAND_DEADLINE_SECONDS, GpuReport, Nvml
from numaward.host.proc import kernel
from numaward.host.proc.vmstat import read_page_size
from numaward.host.root import Root
from numaward.host.topology import read_machine
from numaward.model.kubelet import KubeletFacts
from numaward.model.observation import LimitAdvice, PlacementFacts
from numaward.model.samples import NodeSample
from numaward.sampling.kubelet import KubeletReader
from numaward.sampling.sampler import Sampler
from numaward.sampling.threads import ThreadCounters
from numaward.sampling.windows import WindowMaker, check_order
from numaward.snapshot.agent_records import AgentRecords
from numaward.snapshot.recording import Entry, RecordingRoot, pack
from numaward.store import snapshot_parts
from numaward.store.codec import to_json


@dataclass(frozen=True)
class Moment:
    files: RecordingRoot
    sample: NodeSample
    kubelet: KubeletFacts
    page_size: int


@dataclass(frozen=True)
class Capture:
    earlier: Moment | None
    later: Moment
    taken_at: float  # Unix time
    gpus: GpuReport = field(default_factory=GpuReport)
    limit_advice: Mapping[str, LimitAdvice] = field(default_factory=dict)  # by cgroup


def capture(
    root: Root,
    seconds: float,
    wait: Callable[[float], None] = time.sleep,
    *,
    kubelet_config: Sequence[Path] = (),
    kubelet_version: str | None = None,
    earlier: Root | None = None,
) -> Capture:
    """A live node over `seconds`, any other root's only sample, or that and an `earlier` copy. Raises InputError."""
    gpus, first = Nvml(COMMAND_DEADLINE_SECONDS).ask() if root.live else GpuReport(), None
    with WindowMaker(root, threads=ThreadCounters(thorough=True)) as maker:
        if earlier:
            check_order(earlier, root)
            first = _record(earlier, KubeletReader(earlier, kubelet_config, kubelet_version), maker)
        reader = KubeletReader(root, kubelet_config, kubelet_version)
        if root.live and not earlier:
            first = _record(root, reader, maker)
            wait(seconds)
        advice = maker.limit_advice()
        return Capture(first, _record(root, reader, maker), time.time(), gpus, advice)


def archive_of(taken: Capture, agent: AgentRecords | None = None) -> bytes:
    """The snapshot's file. The same capture always gives the same bytes."""
    earlier, later = taken.earlier, taken.later
    entries: list[Entry] = []
    shared: dict[str, object] = {snapshot.NVML: asdict(taken.gpus)}
    if earlier:
        span = (later.sample.uptime_seconds or 0) - (earlier.sample.uptime_seconds or 0)
        inner = _entries(earlier, taken.taken_at - span, shared, ())
        entries += (entry._replace(path=f"{snapshot.EARLIER}/{entry.path}") for entry in inner)
    parts = shared | {snapshot_parts.LIMIT_ADVICE: to_json(taken.limit_advice)}
    parts |= (agent or AgentRecords()).parts(later.sample.machine, later.kubelet)
    below = [entry.path for entry in entries if entry.path.startswith(f"{snapshot.EARLIER}/{snapshot.FOLDER}/")]
    return pack([*entries, *_entries(later, taken.taken_at, parts, below)], taken.taken_at)


def _record(root: Root, reader: KubeletReader, maker: WindowMaker) -> Moment:
    files, kubelet = RecordingRoot(root), reader.current(reader.configured())
    sample = Sampler(files).sample(read_machine(files))
    maker.advance(files, sample, PlacementFacts())
    # Its problems name files, and where the root was mounted means nothing elsewhere.
    place = root.name.rstrip("/") + "/"
    kubelet = replace(
        kubelet,
        settings_problem=kubelet.settings_problem.replace(place, "/"),
        checkpoint_problems=tuple(problem.replace(place, "/") for problem in kubelet.checkpoint_problems),
    )
    return Moment(files, sample, kubelet, read_page_size(root))


def _entries(moment: Moment, unix_time: float, parts: Mapping[str, object], below: Sequence[str]) -> Iterator[Entry]:
    parts = {**parts, snapshot_parts.KUBELET: to_json(moment.kubelet)}
    manifest = {
        "format": snapshot.FORMAT,
        "numaward_version": __version__,
        "taken_at": round(unix_time, 3),
        "boot_id": kernel.read_boot_id(moment.files),
        "page_size": moment.page_size,
        "parts": sorted([*map(snapshot.part_path, parts), *below]),
    }
    for name, document in {**parts, snapshot.MANIFEST: manifest}.items():
        yield Entry(snapshot.part_path(name), json.dumps(document, indent=1) + "\n")
    yield from moment.files.entries()
