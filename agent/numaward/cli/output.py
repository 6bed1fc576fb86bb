"""The only way out to the terminal. Whatever a node or a manifest supplied is shown as text, never obeyed."""

from __future__ import annotations

import json
import re
import sys
from collections.abc import Iterator
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rich.console import Console, ConsoleOptions, RenderableType
    from rich.segment import Segment

# Control characters but the newline, bidirectional overrides, and bytes that were not UTF-8.
_UNPRINTABLE = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    return _UNPRINTABLE.sub("?", text)


class Inert:
    """Wraps a renderable, and replaces the control characters in its text."""

    def __init__(self, renderable: RenderableType) -> None:
        self._renderable = renderable

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> Iterator[Segment]:
        for segment in console.render(self._renderable, options):
            yield segment._replace(text=printable(segment.text))


def show(*renderables: RenderableType) -> None:
    """Print for people. Strings are never read as markup: style them with `rich.text.Text`."""
    from rich.console import Console

    console = Console(markup=False, emoji=False, highlight=False)
    for renderable in renderables:
        console.print(Inert(renderable))


def show_json(document: object) -> None:
    print(json.dumps(document, indent=2))


def note(message: str) -> None:
    """One line on standard error, which leaves standard output to the result."""
    print(f"numaward: {printable(' '.join(message.splitlines()))}", file=sys.stderr)
