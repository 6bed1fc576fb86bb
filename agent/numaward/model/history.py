"""Findings over time: the windows that share a finding make one episode."""

from collections.abc import Iterable
from dataclasses import dataclass

from numaward.model.findings import NODE, Diagnosis, Finding, Severity

MAX_EPISODES = 1000
MAX_AGE_SECONDS = 7 * 86400
MAX_GAP_SECONDS = 90  # a finding that flickers, or spans a restart of the agent, is still one episode

_GRAVITY = {Severity.INFO: 0, Severity.WARNING: 1, Severity.SEVERE: 2}


@dataclass(frozen=True, slots=True)
class Episode:
    finding: Finding  # at its worst
    first_seen: float  # Unix times
    last_seen: float


def extended(episodes: Iterable[Episode], diagnosis: Diagnosis, now: float) -> tuple[Episode, ...]:
    """The episodes after a window that ended `now`, oldest first. Past the limit, old `info` ones go first."""
    start = now - (diagnosis.window_seconds or 0)
    kept = [each for each in episodes if each.last_seen >= now - MAX_AGE_SECONDS]
    ongoing = {
        _identity(each.finding): place for place, each in enumerate(kept) if each.last_seen >= start - MAX_GAP_SECONDS
    }
    for finding in diagnosis.findings:
        place = ongoing.get(_identity(finding))
        if place is None:
            kept.append(Episode(finding, start, now))
        else:
            so_far = kept[place]
            worst = max(finding, so_far.finding, key=lambda each: (_GRAVITY[each.severity], each.weight))
            kept[place] = Episode(worst, min(so_far.first_seen, start), max(so_far.last_seen, now))
    if len(kept) > MAX_EPISODES:
        kept.sort(key=lambda each: (each.finding.severity is not Severity.INFO, each.last_seen, -each.first_seen))
    return tuple(sorted(kept[-MAX_EPISODES:], key=lambda each: each.first_seen))


def seen_since(episodes: Iterable[Episode], unix_time: float) -> tuple[Episode, ...]:
    """The episodes seen since a time: the gravest first, and among equals the latest."""
    recent = (each for each in episodes if each.last_seen >= unix_time)
    return tuple(sorted(recent, key=lambda each: (-_GRAVITY[each.finding.severity], -each.last_seen)))


def _identity(finding: Finding) -> tuple[object, ...]:
    """The key of a finding across windows. It has a container's name, which outlives its cgroup, and any NUMA node."""
    subject = finding.subject
    return finding.rule, str(subject), finding.evidence.get("numa_node") if subject == NODE else None
