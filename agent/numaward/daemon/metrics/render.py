"""Writes series in Prometheus' text format, byte for byte as prometheus-client would.

The library spells out every label of every series each time. Here a family's text is kept with gaps for its values,
and is made again only when its labels change.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import NamedTuple

from prometheus_client.utils import floatToGoString

from numaward.daemon.metrics.catalogue import Family, Series

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"

_PLAIN_BELOW = 1e6  # up to here, Python and Go spell a float alike
_spell_as_go: Callable[[float], str] = floatToGoString


class _Template(NamedTuple):
    labels: list[tuple[str, ...]]
    text: str


_templates: dict[Family, _Template] = {}


def render(series: Iterable[Series]) -> bytes:
    """A family without rows is left out. Any thread may call it."""
    return b"".join(_filled(each) for each in series if each.rows)


def _filled(series: Series) -> bytes:
    family, rows = series
    labels = [each for each, _ in rows]
    template = _templates.get(family)
    if template is None or template.labels != labels:
        template = _templates[family] = _Template(labels, _text_with_gaps(family, labels))
    values = [float(value) if -_PLAIN_BELOW < value < _PLAIN_BELOW else _spell_as_go(value) for _, value in rows]
    return (template.text % tuple(values)).encode()


def _text_with_gaps(family: Family, labels: list[tuple[str, ...]]) -> str:
    pairs = ",".join(f'{name}="{{{family.labels.index(name)}}}"' for name in sorted(family.labels))
    line = family.name + ("{{" + pairs + "}}" if pairs else "") + " %s\n"
    lines = (line.format(*[_escaped(value).replace('"', r"\"") for value in each]) for each in labels)
    return f"# HELP {family.name} {_escaped(family.help)}\n# TYPE {family.name} {family.kind}\n{''.join(lines)}"


def _escaped(text: str) -> str:
    return text.replace("\\", r"\\").replace("\n", r"\n").replace("%", "%%")
