"""Sets of CPU or NUMA node ids, and the kernel's two ways of writing them."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator

MAX_ID = 65535  # Linux stops at 8192 CPUs; the cap keeps "0-99999999999" from filling memory

_RANGE = re.compile(r"\s*([0-9]{1,20})(?:-([0-9]{1,20}))?\s*")


class IdSet:
    """An immutable set of small integers. It iterates in ascending order and prints as a kernel list."""

    __slots__ = ("bits",)
    bits: int

    def __init__(self, ids: Iterable[int] = ()) -> None:
        bits = 0
        for member in ids:
            bits |= 1 << member
        self.bits = bits

    @classmethod
    def from_bits(cls, bits: int) -> IdSet:
        made = cls.__new__(cls)
        made.bits = bits
        return made

    @classmethod
    def parse(cls, text: str) -> IdSet:
        """Read a list such as `0-3,8`. Raises ValueError."""
        bits = 0
        for part in text.split(",") if text.strip() else ():
            match = _RANGE.fullmatch(part)
            if not match or int(match[1]) > int(match[2] or match[1]):
                raise ValueError(f"{text[:60]!r} is not a list of ids; write it like 0-3,8")
            first, last = int(match[1]), int(match[2] or match[1])
            if last > MAX_ID:
                raise ValueError(f"id {last} is above the limit of {MAX_ID}; use the ids that this machine has")
            bits |= (2 << last) - (1 << first)
        return cls.from_bits(bits)

    @classmethod
    def parse_mask(cls, text: str) -> IdSet:
        """Read a mask such as `ff,00000001`. Raises ValueError."""
        return cls.from_bits(int(text.replace(",", ""), 16))

    @classmethod
    def union(cls, sets: Iterable[IdSet]) -> IdSet:
        bits = 0
        for each in sets:
            bits |= each.bits
        return cls.from_bits(bits)

    @property
    def lowest(self) -> int:
        """The smallest id, or -1 for the empty set."""
        return (self.bits & -self.bits).bit_length() - 1

    def __iter__(self) -> Iterator[int]:
        bits = self.bits
        while bits:
            low = bits & -bits
            yield low.bit_length() - 1
            bits ^= low

    def __len__(self) -> int:
        return self.bits.bit_count()

    def __bool__(self) -> bool:
        return self.bits != 0

    def __contains__(self, member: int) -> bool:
        return member >= 0 and bool(self.bits >> member & 1)

    def __or__(self, other: IdSet) -> IdSet:
        return IdSet.from_bits(self.bits | other.bits)

    def __and__(self, other: IdSet) -> IdSet:
        return IdSet.from_bits(self.bits & other.bits)

    def __sub__(self, other: IdSet) -> IdSet:
        return IdSet.from_bits(self.bits & ~other.bits)

    def __le__(self, other: IdSet) -> bool:
        return not self.bits & ~other.bits

    def __lt__(self, other: IdSet) -> bool:
        return self.bits != other.bits and self <= other

    def __eq__(self, other: object) -> bool:
        return isinstance(other, IdSet) and self.bits == other.bits

    def __hash__(self) -> int:
        return hash(self.bits)

    def __str__(self) -> str:
        runs = re.finditer("1+", f"{self.bits:b}"[::-1])
        return ",".join(f"{run.start()}-{run.end() - 1}" if len(run[0]) > 1 else str(run.start()) for run in runs)

    def __repr__(self) -> str:
        return f"IdSet.parse({str(self)!r})"


EMPTY = IdSet()
