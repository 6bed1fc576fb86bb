"""`numaward diagnose`: why a pod is slow on this node, and what to change."""

from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from numaward.cli.connection import SocketOption, asking
from numaward.cli.options import DrawnFormat, DrawnOutputOption, RootOption, StateDirOption, ThresholdsOption, seconds
from numaward.cli.output import note, show_as, watch
from numaward.cli.times import time_range
from numaward.model.errors import InputError
from numaward.model.thresholds import Thresholds

_TITLE = "numaward diagnose"


def diagnose(
    context: typer.Context,
    target: Annotated[
        str | None, typer.Argument(metavar="NAMESPACE/POD", help="A pod, workload, namespace or cgroup. Default: all.")
    ] = None,
    window: Annotated[
        str | None,
        typer.Option(metavar="<duration>", help="Measure afresh for this long. Default: the agent's latest, or 5s."),
    ] = None,
    since: Annotated[
        str | None,
        typer.Option(metavar="<time>", help='What the agent found since 30m, 02:00 or "2026-12-29 02:00", in UTC.'),
    ] = None,
    until: Annotated[str | None, typer.Option(metavar="<time>", help="What the agent found until this time.")] = None,
    by_time: Annotated[bool, typer.Option("--by-time", help="Show what it found in order of time.")] = False,
    compare: Annotated[Path | None, typer.Option(help="A snapshot of a good node: show what differs from it.")] = None,
    earlier: Annotated[Path | None, typer.Option("--from", help="With --to: an earlier copy of the node.")] = None,
    later: Annotated[Path | None, typer.Option("--to", help="With --from: the later copy.")] = None,
    root: RootOption = Path("/"),
    socket: SocketOption = None,
    state_dir: StateDirOption = None,
    threshold: ThresholdsOption = None,
    verbose: Annotated[bool, typer.Option("-v", "--verbose", help="Every finding in full, and every reason.")] = False,
    output: DrawnOutputOption = DrawnFormat.TEXT,
) -> None:
    """Say why a pod is slow, and what to change.

    It asks the agent if one runs, and reads the node itself if none does or --root is given.
    """
    from numaward.cli.render.findings import diagnosis_text, differences_text, history_text
    from numaward.diagnosis.compare import compare as differences_of
    from numaward.diagnosis.diagnose import about
    from numaward.diagnosis.diagnose import diagnose as run_rules
    from numaward.model.history import Query
    from numaward.nodes.local import LocalOptions, open_node
    from numaward.nodes.node import WINDOW_SECONDS
    from numaward.report.findings import diagnosis_json, history_json

    if (earlier is None) != (later is None):
        raise InputError("--from and --to go together: two copies of one node, the earlier first")
    past = since is not None or until is not None
    if past and (earlier or compare):
        flag = "--until" if since is None else "--since"
        raise InputError(f"{flag} shows the agent's history, and does not go with --from, --to or --compare")
    if by_time and not past:
        raise InputError("--by-time orders the agent's history; add --since or --until")
    length, thresholds = None if window is None else seconds(window, "--window"), Thresholds.parse(threshold or ())
    local = partial(open_node, later or root, LocalOptions(state_dir=state_dir, thresholds=thresholds), earlier)
    with asking(context, socket, ("root", "earlier", "compare", "state_dir", "threshold"), local) as node:
        if past:
            query = Query(target, *time_range(since, until, node.now()), by_time)
            recalled = node.history(query)
            if recalled.target_problem:
                raise InputError(recalled.target_problem)
            if recalled.history_problem:
                note(f"the history may be incomplete: {recalled.history_problem}")
            show_as(output, _TITLE, history_json(recalled.episodes), history_text(recalled.episodes, query))
        elif not compare:
            diagnosis = node.diagnose(target, length, watch)
            show_as(output, _TITLE, diagnosis_json(diagnosis), diagnosis_text(diagnosis, verbose=verbose))
        else:
            length = length or WINDOW_SECONDS
            good, slow = open_node(compare).window(length, watch), local().window(length, watch)
            whole = run_rules(slow, thresholds)
            diagnosis = about(whole, target)
            differences = differences_of(slow, whole, good, run_rules(good, thresholds), target)
            document = diagnosis_json(diagnosis) | {"differences": [asdict(each) for each in differences]}
            table = differences_text(differences, (later or root).name or "this node", compare.name or "/")
            show_as(output, _TITLE, document, diagnosis_text(diagnosis, verbose=verbose), "", table)
