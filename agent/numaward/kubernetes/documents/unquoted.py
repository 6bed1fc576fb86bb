"""What an unquoted YAML word means to kubectl."""

import math
import re

NULLS = frozenset(("", "~", "null", "Null", "NULL"))

_BOOLEANS = {
    spelling: meaning
    for meaning, words in ((True, "y yes on true"), (False, "n no off false"))
    for word in words.split()
    for spelling in (word, word.capitalize(), word.upper())
}
_INTEGER = re.compile(r"[+-]?(?:0x[0-9a-f]+|0o[0-7]+|0b[01]+|(?P<octal>0[0-7]*)|[1-9][0-9]*)", re.IGNORECASE)
_FLOAT = re.compile(r"[+-]?(?:\.[0-9]+|[0-9]+(?:\.[0-9]*)?)(?:[eE][+-]?[0-9]+)?")
_LONGEST_NUMBER = 100


class Unquoted(str):
    """An unquoted YAML scalar. It keeps its spelling, since `no` and `010` are names, but also false and 8."""

    __slots__ = ()

    def meaning(self) -> bool | int | float | str:
        """The value that kubectl gives it. Unlike in PyYAML, `1e3` is a number, and `1:30` and dates are text."""
        if self in _BOOLEANS:
            return _BOOLEANS[self]
        if len(self) <= _LONGEST_NUMBER and not self.startswith("_"):
            digits = self.replace("_", "")
            if integer := _INTEGER.fullmatch(digits):
                return int(digits, 8 if integer["octal"] else 0)
            if _FLOAT.fullmatch(digits) and math.isfinite(float(digits)):
                return float(digits)
        return str(self)
