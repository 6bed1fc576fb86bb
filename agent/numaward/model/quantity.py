"""Kubernetes resource quantities, kept exactly."""

from __future__ import annotations

import math
import re
from dataclasses import dataclass
from fractions import Fraction

MAX_EXPONENT = 100
MAX_LENGTH = 100

_DECIMAL = {"n": -9, "u": -6, "m": -3, "": 0, "k": 3, "M": 6, "G": 9, "T": 12, "P": 15, "E": 18}
_BINARY = {"Ki": 10, "Mi": 20, "Gi": 30, "Ti": 40, "Pi": 50, "Ei": 60}
_SYNTAX = re.compile(r"([+-]?)([0-9]*)(?:\.([0-9]*))?(?:([KMGTPE]i)|[eE]([+-]?[0-9]+)|([numkMGTPE]?))")
_NEAR_MISS = re.compile(r"([0-9.]+)\s*([kmgtpe])i?b?", re.IGNORECASE)
_LARGEST_BINARY = 2**63 - 1


@dataclass(frozen=True, order=True, slots=True)
class Quantity:
    """A number of thousandths, the finest step that the API server keeps."""

    milli: int = 0

    @classmethod
    def of(cls, units: int) -> Quantity:
        return cls(units * 1000)

    @classmethod
    def parse(cls, text: str) -> Quantity:
        """Read `500m`, `1.5Gi` or `1e3`, rounding away from zero. Raises ValueError."""
        text = text.strip()
        if len(text) > MAX_LENGTH:
            raise ValueError(f"a quantity has at most {MAX_LENGTH} characters; use a suffix such as Gi")
        match = _SYNTAX.fullmatch(text)
        if not text or not match:
            raise ValueError(f'"{text}" is not a quantity; write {_suggestion(text)}')
        sign, whole, decimals, binary, exponent, decimal = match.groups(default="")
        value = Fraction(int(whole + decimals or 0), 10 ** len(decimals))
        if binary:
            value = min(value * 2 ** _BINARY[binary], Fraction(_LARGEST_BINARY))
        else:
            power = int(exponent) if exponent else _DECIMAL[decimal]
            if abs(power) > MAX_EXPONENT:
                raise ValueError(f'the exponent of "{text}" is past the limit of {MAX_EXPONENT}; write a smaller one')
            value *= Fraction(10) ** power
        milli = math.ceil(value * 1000)
        return cls(-milli if sign == "-" else milli)

    @property
    def units(self) -> int:
        """Whole CPUs, bytes or devices, rounded up."""
        return -(-self.milli // 1000)

    @property
    def is_whole(self) -> bool:
        return self.milli % 1000 == 0

    def __add__(self, other: Quantity) -> Quantity:
        return Quantity(self.milli + other.milli)

    def __sub__(self, other: Quantity) -> Quantity:
        return Quantity(self.milli - other.milli)

    def __bool__(self) -> bool:
        return self.milli != 0

    def __str__(self) -> str:
        """An exact spelling that `parse` reads back: `1500m`, `4`, `512Mi`, `2G`."""
        if not self.is_whole:
            return f"{self.milli}m"
        units = self.units
        scales = [(suffix, 2**bits) for suffix, bits in _BINARY.items() if abs(units) <= _LARGEST_BINARY]
        scales += [(suffix, 10**power) for suffix, power in _DECIMAL.items() if power > 3]
        spellings = [f"{units // scale}{suffix}" for suffix, scale in scales if units % scale == 0]
        return min(spellings, key=len) if spellings and abs(units) >= 2**16 else str(units)


ZERO = Quantity()


def _suggestion(text: str) -> str:
    if near := _NEAR_MISS.fullmatch(text):
        number, letter = near[1], near[2].upper()
        return f"{number}{'k' if letter == 'K' else letter} or {number}{letter}i"
    return "a number with an optional suffix, such as 2, 500m or 4Gi"
