"""Options that several commands share."""

import re
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from numaward.model.errors import InputError

EXIT_NO = 1
EXIT_BAD_INPUT = 2
EXIT_UNREACHABLE = 3

_DURATION = re.compile(r"([0-9]{1,9}(?:\.[0-9]{1,9})?)(ms|s|m|h|d|)")
_SECONDS = {"ms": 0.001, "": 1, "s": 1, "m": 60, "h": 3600, "d": 86400}


class Format(StrEnum):
    TEXT = "text"
    JSON = "json"


class DrawnFormat(StrEnum):
    TEXT = "text"
    JSON = "json"
    SVG = "svg"


DrawnOutputOption = Annotated[DrawnFormat, typer.Option("-o", "--output", help="What to print; svg keeps the colours.")]
ThresholdsOption = Annotated[
    list[str] | None, typer.Option(metavar="<name=value>", help="Override a threshold of the rules. Repeatable.")
]
OutputOption = Annotated[Format, typer.Option("-o", "--output", help="What to print.")]
RootOption = Annotated[Path, typer.Option("--root", help="A folder that holds sys/ and proc/, or an archive of one.")]
FilesOption = Annotated[
    list[Path],
    typer.Option(
        "-f", "--file", metavar="<path>", help="A manifest, a folder of them, or - for standard input. Repeatable."
    ),
]
PodsOption = Annotated[
    Path | None,
    typer.Option("--pods", help="The node's pods (`kubectl get pods -A -o json`), for the kubelet's OutOf checks."),
]
NodeNameOption = Annotated[
    str | None, typer.Option(metavar="<name>", help="Which node of --pods this is, if it names several.")
]
StateDirOption = Annotated[
    Path | None, typer.Option(help="The agent's state folder. Default: that of `numaward serve`.", readable=False)
]
PolicyOption = Annotated[
    Path | None, typer.Option(help="The agent's own settings, as a KubeletConfiguration, for when it is the owner.")
]
KubeletConfigOption = Annotated[
    list[Path] | None,
    typer.Option(
        metavar="<path>",
        help="The kubelet's configuration, drop-ins or flags, if not found under the root. Repeatable.",
    ),
]
KubeletVersionOption = Annotated[
    str | None, typer.Option(metavar="<version>", help="The kubelet's version, such as 1.34, if it cannot be learnt.")
]
NewConfigOption = Annotated[
    list[Path] | None,
    typer.Option(metavar="<path>", help="The new configuration: a file, drop-ins, flags or /configz. Repeatable."),
]
NewVersionOption = Annotated[
    str | None,
    typer.Option(metavar="<version>", help="The version that will run, such as 1.35, to rehearse an upgrade."),
]
NodesOption = Annotated[
    list[Path] | None,
    typer.Option(
        "--node", metavar="<path>", help="A snapshot of a node, or a folder of them, in place of --root. Repeatable."
    ),
]


def seconds(text: str, flag: str, within: tuple[str, str] | None = None) -> float:
    match = _DURATION.fullmatch(text)
    if not match or not float(match[1]):
        raise InputError(f'{flag}: "{text}" is not a positive duration; write it like 90s, 10m or 2h')
    length = float(match[1]) * _SECONDS[match[2]]
    if within and not seconds(within[0], flag) <= length <= seconds(within[1], flag):
        raise InputError(f'{flag}: "{text}" is out of range; give from {within[0]} to {within[1]}')
    return length


SinceOption = Annotated[
    str | None,
    typer.Option(metavar="<time>", help='What the agent found since 30m, 02:00 or "2026-12-29 02:00", in UTC.'),
]
UntilOption = Annotated[str | None, typer.Option(metavar="<time>", help="What the agent found until this time.")]
ByTimeOption = Annotated[bool, typer.Option("--by-time", help="Show what it found in order of time.")]
