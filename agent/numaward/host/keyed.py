"""The kernel's two plainest formats: one number, and lines of `key number`. What is garbled is left out."""

from __future__ import annotations

import re

# Twenty digits hold any 64-bit counter, and always convert to a float.
_NUMBER = re.compile(r"[0-9]{1,20}")
_LINE = re.compile(r"^(\S+) (-?[0-9]{1,20})$", re.MULTILINE)


def parse_number(text: str | None) -> int | None:
    return int(text) if text and _NUMBER.fullmatch(text := text.strip()) else None


def parse_signed(text: str | None) -> dict[str, int]:
    return {key: int(value) for key, value in _LINE.findall(text or "")}


def parse_counters(text: str | None) -> dict[str, int]:
    return {key: value for key, value in parse_signed(text).items() if value >= 0}
