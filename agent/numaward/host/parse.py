"""The kernel's two plainest formats: one number, and lines of `key number`. What is garbled is left out."""

import functools
import re
from contextlib import suppress

from numaward.host.root import Root
from numaward.model.idset import MAX_ID, IdSet

# Twenty digits hold any 64-bit counter, and always convert to a float.
_MOST_DIGITS = 20
_LINE = re.compile(r"^(\S+) (-?[0-9]{1,20})$", re.MULTILINE)


def parse_number(text: str | None) -> int | None:
    digits = (text or "").strip()
    return int(digits) if digits.isascii() and digits.isdigit() and len(digits) <= _MOST_DIGITS else None


def parse_signed(text: str | None) -> dict[str, int]:
    return {key: int(value) for key, value in _LINE.findall(text or "")}


def parse_counters(text: str | None) -> dict[str, int]:
    return {key: value for key, value in parse_signed(text).items() if value >= 0}


def read_number(root: Root, path: str, base: int = 10) -> int | None:
    try:
        return int(root.read(path) or "", base)
    except ValueError:
        return None


@functools.lru_cache(maxsize=1024)  # most cgroups and threads share a few sets
def parse_list(text: str | None) -> IdSet | None:
    """The ids in a kernel list such as `0-3,8`, or None if it is missing or garbled."""
    with suppress(ValueError):
        return None if text is None else IdSet.parse(text.strip("\0\n"))
    return None


def read_list(root: Root, path: str) -> IdSet | None:
    return parse_list(root.read(path))


def read_mask(root: Root, path: str) -> IdSet | None:
    with suppress(ValueError):
        ids = IdSet.parse_mask(root.read(path) or "")
        return ids if 0 <= ids.bits < 2 << MAX_ID else None
    return None


def read_set(root: Root, list_path: str, mask_path: str) -> IdSet | None:
    """A set that the kernel writes both ways. Old kernels have only the mask."""
    ids = read_list(root, list_path)
    return read_mask(root, mask_path) if ids is None else ids


def numbered(root: Root, folder: str, prefix: str) -> IdSet:
    """The N of every entry `<prefix>N` in a folder."""
    pattern = re.compile(prefix + "(0|[1-9][0-9]{0,4})")
    matches = filter(None, map(pattern.fullmatch, root.names(folder)))
    return IdSet(number for match in matches if (number := int(match[1])) <= MAX_ID)
