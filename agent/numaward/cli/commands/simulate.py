"""`numaward simulate`: replay a scenario as the kubelet would."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from numaward.cli.options import EXIT_NO, Format, OutputOption, RootOption
from numaward.cli.output import show, show_json
from numaward.model.decision import ContainerPlacement, Decision
from numaward.model.pod import Pod, PodRef

if TYPE_CHECKING:
    from rich.table import Table


def simulate(
    scenario: Annotated[
        Path,
        typer.Argument(
            metavar="SCENARIO", help="JSON or YAML with `config`, `steps` and perhaps `kubelet`; - for standard input."
        ),
    ],
    root: RootOption = Path("/"),
    output: OutputOption = Format.TEXT,
) -> None:
    """Replay pod arrivals and departures as the kubelet would.

    Exit status 1 if the kubelet would not start.
    """
    from numaward.host.archive import open_root
    from numaward.host.topology import read_machine
    from numaward.kubernetes.manifests.scenario import read_scenario
    from numaward.placement.admission import replay
    from numaward.placement.policy import StartupRefusal
    from numaward.placement.releases import DEFAULT_RELEASE, release_of
    from numaward.placement.startup import start_node
    from numaward.report.decisions import decision_json
    from numaward.report.values import unchecked_json

    played = read_scenario(scenario)
    release = release_of(played.kubelet_version) if played.kubelet_version else DEFAULT_RELEASE
    about = {"kubelet_modelled": release.version, **unchecked_json(release.caveats)}
    machine = read_machine(open_root(root))
    node = start_node(machine, played.settings, played.devices, played.checkpoint, release=release)
    if isinstance(node, StartupRefusal):
        if output is Format.JSON:
            show_json({"steps": [], "startup_error": node.message, **about})
        else:
            show(f"Kubelet {release.version} would not start: {node.message}")
            for gap in release.caveats:
                show(f"Not checked: {gap}")
        raise typer.Exit(EXIT_NO)
    decisions = [decision for decision, _ in replay(node, played.steps)]
    if output is Format.JSON:
        steps = [decision_json(decision) for decision in decisions]
        show_json({"steps": steps, "startup_error": None, **about})
        return
    show(f"As kubelet {release.version} would decide:", _steps_table(zip(played.steps, decisions, strict=True)))
    if pool := decisions[-1].shared_cpus if decisions else node.shared_cpus:
        show(f"Shared pool at the end: {pool}")
    for gap in dict.fromkeys((*release.caveats, *(gap for decision in decisions for gap in decision.unchecked))):
        show(f"Not checked: {gap}")


def _steps_table(steps: Iterable[tuple[Pod | PodRef, Decision]]) -> Table:
    from rich.table import Table
    from rich.text import Text

    table = Table(box=None, header_style="dim", pad_edge=False)
    for title in ("", "pod", "outcome", ""):
        table.add_column(title, overflow="fold")
    for step, decision in steps:
        if isinstance(step, PodRef):
            table.add_row("-", str(step), "left" if decision.admitted else "was not there", style="dim")
        elif decision.admitted:
            table.add_row("+", str(step.ref), Text("admitted", "green"), "\n".join(map(_summary, decision.containers)))
        else:
            table.add_row("+", str(step.ref), Text(str(decision.reason), "red"), decision.message)
    return table


def _summary(container: ContainerPlacement) -> str:
    parts = [f"CPUs {container.cpus}" if container.cpus else "shared pool"]
    parts += [" ".join(device.id for device in container.devices)] if container.devices else []
    parts += [f"node {container.numa_nodes}"] if container.numa_nodes else []
    return f"{container.name}: {', '.join(parts)}"
