"""The verdict of `numaward preflight`, for people."""

import shlex
from collections import Counter
from collections.abc import Iterator, Sequence

from rich.cells import cell_len
from rich.console import Console, ConsoleOptions, RenderableType
from rich.text import Text

from numaward.model.preflight import Concern, OrderSearch, PodForecast, PodOutcome, Preflight, RolloutStep, SharedPool
from numaward.model.wording import counted

_MOST_PODS = 8  # of one outcome
_MOST_ARRIVALS = 12
_OUTCOMES = {
    PodOutcome.NEVER_ADMITTED: ("never admitted", "red"),
    PodOutcome.ORDER_DEPENDENT: ("refused in some orders", "yellow"),
    PodOutcome.UNPINNED_BY_SURPRISE: ("unpinned by surprise", "yellow"),
    PodOutcome.PINNED: ("pinned", "green"),
    PodOutcome.SHARED: ("shared, as expected", "dim"),
}


def preflight_text(verdict: Preflight) -> Iterator[RenderableType]:
    """The verdict for people. What could not be checked comes first, since it qualifies all that follows."""
    for gap in verdict.unchecked:
        yield _Hanging(Text("Not checked:", "yellow"), str(gap))
    yield _headline(verdict)
    yield from _concerns("Blockers", "red", verdict.blockers)
    yield from _concerns("Warnings", "yellow", verdict.warnings)
    if verdict.order_search:
        yield from _pods(verdict.pods, verdict.order_search)
    if verdict.shared_pool:
        yield from ("", _pool(verdict.shared_pool, with_pods=bool(verdict.pods)))
    if verdict.rollout:
        yield from _rollout(verdict.rollout)


def _headline(verdict: Preflight) -> Text:
    kubelet = f"Kubelet {verdict.release}"
    if verdict.upgrade_from:
        kubelet += f", in place of {verdict.upgrade_from},"
    if not verdict.starts:
        return Text.assemble(("Not safe.", "bold red"), f" {kubelet} would not start.")
    if verdict.blockers:
        return Text.assemble(("Not safe.", "bold red"), f" {kubelet} would start, but refuse pods.")
    lead = "No blocker, as far as checked." if verdict.unchecked else "No blocker."
    return Text.assemble((lead, "bold green"), f" {kubelet} would start.")


def _concerns(title: str, colour: str, concerns: Sequence[Concern]) -> Iterator[RenderableType]:
    if concerns:
        yield from ("", Text(title, f"bold {colour}"))
    for concern in concerns:
        yield _Hanging("  -", Text.assemble(concern.problem, ("\nFix: ", "dim"), concern.way_out))


def _pods(pods: Sequence[PodForecast], search: OrderSearch) -> Iterator[RenderableType]:
    how = "all arrival orders covered"
    if not search.exhaustive:
        how = f"{search.orders_tried} arrival orders tried; others may fail"
    yield from ("", Text.assemble(("Pods", "bold"), f" ({len(pods)}; {how})"))
    counts = Counter(pod.outcome for pod in pods)
    for outcome, (label, colour) in _OUTCOMES.items():
        if counts[outcome]:
            yield Text(f"  {counts[outcome]} {label}", colour)
            if outcome is not PodOutcome.SHARED:
                yield from _group([pod for pod in pods if pod.outcome is outcome])


def _group(pods: Sequence[PodForecast]) -> Iterator[RenderableType]:
    for pod in pods[:_MOST_PODS]:
        yield _Hanging("   ", f"{pod.ref}: {_brief(pod)}")
        for fault in pod.pin_faults[:3]:
            yield _Hanging("     ", Text.assemble(fault.message, (f"\n({fault.field})", "dim")))
    if len(pods) > _MOST_PODS:
        yield Text(f"    and {len(pods) - _MOST_PODS} more (see -o json)", "dim")
    if failing := [pod for pod in pods if pod.failing_order]:
        yield _Hanging("   ", _failing_order(min(failing, key=lambda pod: len(pod.failing_order or ()))))


def _brief(pod: PodForecast) -> str:
    if pod.refusal:
        return str(pod.refusal.reason)
    cpus = counted(pod.exclusive_cpus, "CPU")
    if not pod.pin_faults:
        return cpus
    return f"only {cpus} pinned" if pod.exclusive_cpus else "in the shared pool"


def _failing_order(pod: PodForecast) -> Text:
    *before, last = map(str, pod.failing_order or ())
    if len(before) > _MOST_ARRIVALS:
        before[_MOST_ARRIVALS:] = [f"{len(before) - _MOST_ARRIVALS} more (see -o json)"]
    why = pod.refusal.message if pod.refusal else ""
    return Text.assemble(("One such order: ", "bold"), f"{', '.join(before)}, then {last}, which is refused ({why})")


def _pool(pool: SharedPool, with_pods: bool) -> RenderableType:
    size = f"{counted(len(pool.cpus), 'CPU')} ({pool.cpus})" if pool.cpus else "no CPUs"
    reserved = f", {len(pool.reserved_cpus)} of them reserved" if pool.reserved_cpus else ""
    load = "That is on the empty node; give --pods to see what they leave."
    if with_pods:
        load = f"Unpinned containers request {pool.requested.milli / 1000:g}."
    return _Hanging(Text("Shared pool:", "bold"), f"{size}{reserved}. {load}")


def _rollout(steps: Sequence[RolloutStep]) -> Iterator[RenderableType]:
    yield from ("", Text("To roll it out", "bold"))
    for number, step in enumerate(steps, start=1):
        yield _Hanging(f"  {number}.", step.summary)
        yield from map(_Command, step.commands)


class _Hanging:
    """A paragraph whose further lines are indented past its lead."""

    def __init__(self, lead: Text | str, body: Text | str) -> None:
        self._lead, self._body = Text.assemble(lead), Text.assemble(body)

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> Iterator[Text]:
        indent = self._lead.cell_len + 1
        for number, line in enumerate(self._body.wrap(console, max(options.max_width - indent, 1))):
            line.rstrip()
            yield Text.assemble(" " * indent, line) if number else Text.assemble(self._lead, " ", line)


class _Command:
    """A command, continued with backslashes where the terminal is too narrow, so that it can still be pasted."""

    _INDENT = " " * 7

    def __init__(self, words: Sequence[str]) -> None:
        self._words = words

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> Iterator[Text]:
        room = max(options.max_width - 2, 20)
        line = self._INDENT + shlex.quote(self._words[0])
        for word in self._words[1:]:
            if cell_len(longer := f"{line} {shlex.quote(word)}") <= room:
                line = longer
                continue
            yield Text(f"{line} \\", "cyan")
            line = self._INDENT + shlex.quote(word)
            if cell_len(line) > room:  # the shell joins the pieces only if they start at the margin
                size = room // 2 if line.endswith("'") else room
                *pieces, line = (shlex.quote(word[start : start + size]) for start in range(0, len(word), size))
                yield from (Text(f"{piece}\\", "cyan") for piece in pieces)
        yield Text(line, "cyan")
