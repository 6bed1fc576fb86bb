"""`numaward diagnose`: why a pod is slow on this node, and what to change."""

from __future__ import annotations

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from numaward.cli.connection import SocketOption, asks_agent, connect
from numaward.cli.options import RootOption, ThresholdsOption, View, ViewOption, seconds
from numaward.cli.output import note, show_as, watch
from numaward.model.errors import InputError
from numaward.model.findings import Diagnosis
from numaward.model.observation import Window
from numaward.model.thresholds import Thresholds

_TITLE = "numaward diagnose"


def diagnose(
    context: typer.Context,
    target: Annotated[
        str | None, typer.Argument(metavar="NAMESPACE/POD", help="One pod, container or cgroup. Default: all.")
    ] = None,
    window: Annotated[str, typer.Option(metavar="<duration>", help="How long to watch a live node.")] = "5s",
    since: Annotated[
        str | None, typer.Option(metavar="<duration>", help="Show what the agent found in the last 30m or 1h instead.")
    ] = None,
    compare: Annotated[Path | None, typer.Option(help="A snapshot of a good node: show what differs from it.")] = None,
    earlier: Annotated[Path | None, typer.Option("--from", help="With --to: an earlier copy of the node.")] = None,
    later: Annotated[Path | None, typer.Option("--to", help="With --from: the later copy.")] = None,
    root: RootOption = Path("/"),
    socket: SocketOption = None,
    state_dir: Annotated[Path | None, typer.Option(help="For --since without an agent: its state folder.")] = None,
    threshold: ThresholdsOption = None,
    verbose: Annotated[bool, typer.Option("-v", "--verbose", help="Every finding in full, and every reason.")] = False,
    output: ViewOption = View.TEXT,
) -> None:
    """Say why a pod is slow, and what to change.

    It asks the agent if one runs, and reads the node itself if none does or --root is given.
    """
    from numaward.cli.render.findings import diagnosis_text, differences_text
    from numaward.diagnosis.compare import compare as differences_of
    from numaward.diagnosis.diagnose import about
    from numaward.diagnosis.diagnose import diagnose as run_rules
    from numaward.host.archive import open_root
    from numaward.report.findings import diagnosis_json

    if (earlier is None) != (later is None):
        raise InputError("--from and --to go together: two copies of one node, the earlier first")
    if since and (earlier or compare):
        raise InputError("--since shows the agent's history, and does not go with --from, --to or --compare")
    length, thresholds = seconds(window, "--window"), Thresholds.parse(threshold or ())
    remote = asks_agent(context, socket, "root", "earlier", "compare", "state_dir", "threshold")
    if since:
        _history(target, since, socket if remote else None, None if remote else (root, state_dir), output)
        return
    if remote:
        diagnosis = _from_agent(target, length, socket)
        show_as(output, _TITLE, diagnosis_json(diagnosis), diagnosis_text(diagnosis, verbose=verbose))
        return
    good = _window(compare, length) if compare else None
    if earlier and later:
        from numaward.sampling.windows import window_between

        slow = window_between(open_root(earlier), open_root(later))
    else:
        slow = _window(root, length)
    whole = run_rules(slow, thresholds)
    diagnosis = about(whole, target) if target else whole
    document, text = diagnosis_json(diagnosis), [diagnosis_text(diagnosis, verbose=verbose)]
    if compare and good:
        differences = differences_of(slow, whole, good, run_rules(good, thresholds), target)
        document["differences"] = [asdict(each) for each in differences]
        text += ["", differences_text(differences, (later or root).name or "this node", compare.name or "/")]
    show_as(output, _TITLE, document, *text)


def _window(root: Path, length: float) -> Window:
    from numaward.host.archive import open_root
    from numaward.sampling.windows import window_of

    return window_of(open_root(root), length, watch)


def _from_agent(target: str | None, length: float, socket: Path | None) -> Diagnosis:
    from concurrent.futures import ThreadPoolExecutor

    with connect(socket) as agent, ThreadPoolExecutor(1) as caller:
        from numaward.wire.findings import decode_diagnosis

        answer = caller.submit(agent.diagnose, target, window=length)
        watch(length, answer.done)
        return decode_diagnosis(answer.result())


def _history(
    target: str | None, since: str, socket: Path | None, stored: tuple[Path, Path | None] | None, output: View
) -> None:
    from numaward.cli.render.findings import history_text
    from numaward.report.findings import history_json

    length = seconds(since, "--since")
    if stored:
        from numaward.diagnosis.diagnose import concerns
        from numaward.host.archive import open_root
        from numaward.store.history import stored_episodes

        everything = stored_episodes(open_root(stored[0]), stored[1], length)
        episodes = tuple(each for each in everything if not target or concerns(each.finding.subject, target))
    else:
        with connect(socket) as agent:
            from numaward.wire.findings import decode_episodes

            answer = agent.findings(target, since=length)
        episodes = decode_episodes(answer)
        if answer.history_problem:
            note(f"the history may be incomplete: {answer.history_problem}")
    show_as(output, _TITLE, history_json(episodes), history_text(episodes, since))
