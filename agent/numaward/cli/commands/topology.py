"""`numaward topology`: the machine, as a drawing or as JSON."""

from pathlib import Path

from numaward.cli.options import Format, OutputOption, RootOption
from numaward.cli.output import note, show, show_json
from numaward.model.machine import Machine
from numaward.report.topology import topology_json


def topology(root: RootOption = Path("/"), output: OutputOption = Format.TEXT) -> None:
    """Draw the sockets, NUMA nodes, caches, cores, GPUs and NICs."""
    machine = _read(root)
    if output is Format.JSON:
        show_json(topology_json(machine))
    else:
        from numaward.cli.render.topology.drawing import draw

        show(draw(machine))


def _read(path: Path) -> Machine:
    from numaward.host.example import EXAMPLE_NAME, open_root_or_example
    from numaward.host.nvml.client import COMMAND_DEADLINE_SECONDS, Nvml
    from numaward.host.nvml.facts import with_gpus
    from numaward.host.snapshot import stored_gpus
    from numaward.host.topology import read_machine

    root = open_root_or_example(path)
    if root.name == EXAMPLE_NAME:
        note(f"this machine has no /sys, so this is {EXAMPLE_NAME}")
    machine = read_machine(root)
    report = Nvml(COMMAND_DEADLINE_SECONDS).ask() if root.live else stored_gpus(root)
    for problem in report.problems:
        note(f"NVML: {problem}; some GPU details may be missing")
    return with_gpus(machine, report.gpus)
