"""Writes series in Prometheus' text format, byte for byte as prometheus-client would.

The library spells out every label of every series each time. Here a family's text is kept with gaps for its values,
and is made again only when its labels change. The gaps are filled again only when a value does.
"""

from __future__ import annotations

from array import array
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from prometheus_client.utils import floatToGoString

from numaward.daemon.metrics.catalogue import Family, Labels, Series

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"

_PLAIN_BELOW = 1e6  # up to here, Python and Go spell a float alike
_spell_as_go: Callable[[float], str] = floatToGoString


class _Rendered(NamedTuple):
    labels: Sequence[Labels]
    template: str
    values: bytes = b""
    text: bytes = b""


_last: dict[Family, _Rendered] = {}


def render(series: Iterable[Series]) -> list[bytes]:
    """One text for each family that has rows. Any thread may call it."""
    return [_filled(each) for each in series if each.values]


def _filled(series: Series) -> bytes:
    family, labels, values = series
    last = _last.get(family)
    if last is None or last.labels != labels:
        last = _Rendered(labels, _template(family.labels, labels))
    floats, text = array("d", values), last.text
    if (packed := floats.tobytes()) != last.values:
        spelt = [value if -_PLAIN_BELOW < value < _PLAIN_BELOW else _spell_as_go(value) for value in floats]
        lines = (last.template % tuple(spelt)).replace("\n", f"\n{family.name}")
        text = f"# HELP {family.name} {_escaped(family.help)}\n# TYPE {family.name} {family.kind}{lines}\n".encode()
    _last[family] = _Rendered(labels, last.template, packed, text)
    return text


def _template(names: tuple[str, ...], labels: Sequence[Labels]) -> str:
    """Each line lacks the family's name, so that families with the same labels can share it."""
    for other, rendered in list(_last.items()):
        if other.labels == names and rendered.labels == labels:
            return rendered.template
    pairs = ",".join(f'{name}="{{{names.index(name)}}}"' for name in sorted(names))
    line = "\n{{" + pairs + "}} %s" if pairs else "\n %s"
    quoted = ([_escaped(value).replace('"', r"\"").replace("%", "%%") for value in each] for each in labels)
    return "".join(line.format(*each) for each in quoted)


def _escaped(text: str) -> str:
    return text.replace("\\", r"\\").replace("\n", r"\n")
