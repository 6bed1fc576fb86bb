"""Model values as JSON and back, led by their type annotations, for the history and for snapshots.

A field's name is its key. One that is missing takes its default and one that is unknown is ignored, so a field may be
added, with a default, without a new format. Renaming one fails the tests that open the files in tests/data.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Mapping
from dataclasses import fields, is_dataclass
from enum import Enum
from types import NoneType, UnionType
from typing import Any, TypeVar, Union, cast, get_args, get_origin, get_type_hints

from numaward.model.idset import IdSet
from numaward.model.quantity import Quantity

_Value = TypeVar("_Value")
_annotations = functools.cache(get_type_hints)


def to_json(value: Any) -> Any:
    if isinstance(value, IdSet):
        return str(value)
    if isinstance(value, Quantity):
        return value.milli
    if is_dataclass(value):
        return {each.name: to_json(getattr(value, each.name)) for each in fields(value)}
    if isinstance(value, Mapping):
        return {str(key): to_json(each) for key, each in value.items()}
    if isinstance(value, tuple | frozenset):
        return [to_json(each) for each in (sorted(value) if isinstance(value, frozenset) else value)]
    return value


def from_json(kind: type[_Value], stored: object) -> _Value:
    """Raises ValueError."""
    try:
        return cast(_Value, _value(kind, stored))
    except (TypeError, OverflowError) as error:
        raise ValueError(str(error)) from error


def _value(kind: Any, stored: Any) -> Any:
    origin, parts = get_origin(kind), get_args(kind)
    if origin in (Union, UnionType):
        if type(stored) in parts and not isinstance(stored, float):
            return stored
        return _value(next(each for each in parts if each is not NoneType), stored)
    if origin in (tuple, frozenset):
        return origin(_value(parts[0], each) for each in _checked(stored, list))
    if origin is Mapping:
        return {parts[0](key): _value(parts[1], each) for key, each in _checked(stored, dict).items()}
    if kind is IdSet:
        return IdSet.parse(_checked(stored, str))
    if kind is Quantity:
        return Quantity(_checked(stored, int))
    if issubclass(kind, Enum):
        return kind(stored)
    if hasattr(kind, "__dataclass_fields__"):
        known = _annotations(kind)
        return kind(**{key: _value(known[key], each) for key, each in _checked(stored, dict).items() if key in known})
    if kind is float and not math.isfinite(stored):
        raise ValueError("a number is not finite")
    return _checked(stored, int | float if kind is float else kind)


def _checked(stored: Any, kind: Any) -> Any:
    if not isinstance(stored, kind):
        raise ValueError(f"a value has the wrong type, {type(stored).__name__}")
    return stored
