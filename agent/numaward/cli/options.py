"""Options that several commands share."""

from __future__ import annotations

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

EXIT_NO = 1


class Format(StrEnum):
    TEXT = "text"
    JSON = "json"


OutputOption = Annotated[Format, typer.Option("-o", "--output", help="What to print.")]
RootOption = Annotated[Path, typer.Option("--root", help="A folder that holds sys/ and proc/, or an archive of one.")]
FilesOption = Annotated[
    list[Path], typer.Option("-f", "--file", help="A manifest, a folder of them, or - for standard input. Repeatable.")
]
