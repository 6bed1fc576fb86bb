"""`numaward diagnose`: why a pod is slow on this node, and what to change."""

from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from numaward.cli.connection import SocketOption, asking
from numaward.cli.options import DrawnFormat, DrawnOutputOption, RootOption, StateDirOption, ThresholdsOption, seconds
from numaward.cli.output import note, show_as, watch
from numaward.model.errors import InputError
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
    from numaward.nodes.local import LocalOptions, open_node
    from numaward.report.findings import diagnosis_json, history_json

    if (earlier is None) != (later is None):
        raise InputError("--from and --to go together: two copies of one node, the earlier first")
    if since and (earlier or compare):
        raise InputError("--since shows the agent's history, and does not go with --from, --to or --compare")
    length, thresholds = seconds(window, "--window"), Thresholds.parse(threshold or ())
    local = partial(open_node, later or root, LocalOptions(state_dir=state_dir, thresholds=thresholds), earlier)
    with asking(context, socket, ("root", "earlier", "compare", "state_dir", "threshold"), local) as node:
        if since:
            episodes, problem = node.history(target, seconds(since, "--since"))
            if problem:
                note(f"the history may be incomplete: {problem}")
            show_as(output, _TITLE, history_json(episodes), history_text(episodes, since))
        elif not compare:
            diagnosis = node.diagnose(target, length, watch)
            show_as(output, _TITLE, diagnosis_json(diagnosis), diagnosis_text(diagnosis, verbose=verbose))
        else:
            good, slow = open_node(compare).window(length, watch), local().window(length, watch)
            whole = run_rules(slow, thresholds)
            diagnosis = about(whole, target)
            differences = differences_of(slow, whole, good, run_rules(good, thresholds), target)
            document = diagnosis_json(diagnosis) | {"differences": [asdict(each) for each in differences]}
            table = differences_text(differences, (later or root).name or "this node", compare.name or "/")
            show_as(output, _TITLE, document, diagnosis_text(diagnosis, verbose=verbose), "", table)
