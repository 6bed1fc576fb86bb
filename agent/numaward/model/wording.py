"""How messages list and count things."""

from collections.abc import Iterable


def some(names: Iterable[object], most: int = 3) -> str:
    """`a, b, c and 4 more`."""
    listed = list(map(str, names))
    return ", ".join(listed[:most]) + (f" and {len(listed) - most} more" if listed[most:] else "")


def counted(count: int, noun: str) -> str:
    return f"{count} {plural(count, noun)}"


def plural(count: int, noun: str) -> str:
    return noun if count == 1 else f"{noun}s"
