"""Takes a snapshot: runs our own readers over a node twice, and keeps what they read and what they were told."""

import json
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from itertools import chain
from pathlib import Path

from numaward import __version__
from numaward.host import snapshot
from numaward.host.nvml.client import COMMAND_DEADLINE_SECONDS, GpuReport, Nvml
from numaward.host.proc import kernel
from numaward.host.proc.vmstat import read_page_size
from numaward.host.root import Root
from numaward.host.topology import read_machine
from numaward.model.cgroups import CGROUP_TOP
from numaward.model.kubelet import KubeletFacts
from numaward.model.machine import Machine
from numaward.model.observation import LimitAdvice, PlacementFacts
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
    machine: Machine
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
            first = _record(earlier, KubeletReader(earlier, kubelet_config, kubelet_version).read(), maker)
        reader = KubeletReader(root, kubelet_config, kubelet_version)
        if root.live and not earlier:
            first = _record(root, reader.read(), maker)
            wait(seconds)
        advice = maker.limit_advice()
        return Capture(first, _record(root, reader.read(), maker), time.time(), gpus, advice)


def capture_for_agent(
    root: Root,
    seconds: float | None,
    wait: Callable[[float], None],
    kubelet: Callable[[], KubeletFacts],
    gpus: GpuReport,
    advice: Callable[[], Mapping[str, LimitAdvice]],
) -> Capture:
    """Like `capture`, with what the agent knows already. Without `seconds`, it is only the machine and the kubelet."""
    if seconds is None:
        files = RecordingRoot(root)
        files.names(CGROUP_TOP)
        return Capture(None, Moment(files, read_machine(files), kubelet(), read_page_size(root)), time.time(), gpus)
    maker, first = WindowMaker(root, threads=ThreadCounters(thorough=True), limit_advice=advice), None
    if earlier := root if root.live else snapshot.earlier_root(root):
        first = _record(earlier, kubelet(), maker)
        wait(seconds if root.live else 0)
    return Capture(first, _record(root, kubelet(), maker), time.time(), gpus, advice())


def archive_of(taken: Capture, agent: AgentRecords | None = None) -> bytes:
    return b"".join(archive_in_pieces(taken, agent))


def archive_in_pieces(taken: Capture, agent: AgentRecords | None = None) -> Iterator[bytes]:
    """The snapshot's file. The same capture always gives the same bytes."""
    earlier, later = taken.earlier, taken.later
    entries: list[Entry] = []
    shared: dict[str, object] = {snapshot.NVML: asdict(taken.gpus)}
    if earlier:
        span = (kernel.read_uptime(later.files) or 0) - (kernel.read_uptime(earlier.files) or 0)
        inner = _entries(earlier, taken.taken_at - span, shared, ())
        entries += (entry._replace(path=f"{snapshot.EARLIER}/{entry.path}") for entry in inner)
    parts = shared | {snapshot_parts.LIMIT_ADVICE: to_json(taken.limit_advice)}
    parts |= (agent or AgentRecords()).parts(later.machine, later.kubelet)
    below = [entry.path for entry in entries if entry.path.startswith(f"{snapshot.EARLIER}/{snapshot.FOLDER}/")]
    entries += _entries(later, taken.taken_at, parts, below)
    # The manifest comes first, so that the node's name is quick to find.
    # A file's two samples compress best side by side.
    manifest, prefix = snapshot.part_path(snapshot.MANIFEST), f"{snapshot.EARLIER}/"
    entries.sort(key=lambda each: (each.path != manifest, each.path.removeprefix(prefix), each.path))
    before = (each._replace(path=prefix + each.path) for each in earlier.files.thread_entries()) if earlier else ()
    return pack(chain(entries, before, later.files.thread_entries()), taken.taken_at)


def _record(root: Root, kubelet: KubeletFacts, maker: WindowMaker) -> Moment:
    files = RecordingRoot(root)
    sample = Sampler(files).sample(read_machine(files))
    maker.advance(files, sample, PlacementFacts())
    # Its problems name files, and where the root was mounted means nothing elsewhere.
    place = root.name.rstrip("/") + "/"
    kubelet = replace(
        kubelet,
        settings_problem=kubelet.settings_problem.replace(place, "/"),
        checkpoint_problems=tuple(problem.replace(place, "/") for problem in kubelet.checkpoint_problems),
    )
    return Moment(files, sample.machine, kubelet, read_page_size(root))


def _entries(moment: Moment, unix_time: float, parts: Mapping[str, object], below: Sequence[str]) -> Iterator[Entry]:
    parts = {**parts, snapshot_parts.KUBELET: to_json(moment.kubelet)}
    manifest = {
        "format": snapshot.FORMAT,
        "numaward_version": __version__,
        "taken_at": round(unix_time, 3),
        "boot_id": kernel.read_boot_id(moment.files),
        "node_name": moment.kubelet.node_name or None,
        "page_size": moment.page_size,
        "parts": sorted([*map(snapshot.part_path, parts), *below]),
    }
    for name, document in {**parts, snapshot.MANIFEST: manifest}.items():
        yield Entry(snapshot.part_path(name), json.dumps(document, indent=1) + "\n")
    yield from moment.files.entries()
