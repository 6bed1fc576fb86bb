"""Where the kubelet reads a configuration file more strictly than numaward does: types, spelling and the header."""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator
from difflib import get_close_matches

from numaward.kubernetes.documents.fields import Field, shortened
from numaward.kubernetes.documents.unquoted import Unquoted
from numaward.model.preflight import Concern

_HEADER = {"apiVersion": "kubelet.config.k8s.io/v1beta1", "kind": "KubeletConfiguration"}
_VALUES = {
    "cpuManagerPolicy": str,
    "memoryManagerPolicy": str,
    "topologyManagerPolicy": str,
    "topologyManagerScope": str,
    "reservedSystemCPUs": str,
    "kubeReservedCgroup": str,
    "systemReservedCgroup": str,
    "maxPods": int,
    "podsPerCore": int,
    "cpuCFSQuota": bool,
    "failCgroupV1": bool,
    "mergeDefaultEvictionSettings": bool,
}
_MAPS = {
    "cpuManagerPolicyOptions": str,
    "topologyManagerPolicyOptions": str,
    "kubeReserved": str,
    "systemReserved": str,
    "evictionHard": str,
    "featureGates": bool,
}
RESERVED_MEMORY = "reservedMemory"  # its limits are quantities, which may be numbers
FIELDS = (*_VALUES, *_MAPS, RESERVED_MEMORY)
_NOUNS: dict[type, str] = {str: "text", int: "a whole number", float: "a decimal number", bool: "a truth value"}
_ALIKE = 0.9  # no other real field comes this close to one of ours
_USUAL_GUESSES = {"reservedcpus": "reservedSystemCPUs"}  # the flag is --reserved-cpus


def spellings(keys: Iterable[str], name: str) -> list[str]:
    """The keys that stand for a field in a drop-in, in byte order. In the main file, only `name` itself does."""
    return sorted(key for key in keys if key.lower() == name.lower())


def wrong_types(document: Field, *, drop_in: bool) -> Iterator[Concern]:
    """A blocker for each value of the wrong type, such as an unquoted `true` for text. The kubelet converts none."""

    def named(name: str, parent: Field = document) -> list[Field]:
        return [parent.get(key) for key in (spellings(parent.mapping(), name) if drop_in else [name])]

    typed: list[tuple[Field, type]] = [(field, wanted) for key, wanted in _VALUES.items() for field in named(key)]
    typed += [(field, wanted) for key, wanted in _MAPS.items() for each in named(key) for _, field in each.entries()]
    reservations = [entry for each in named(RESERVED_MEMORY) for entry in each.items()]
    typed += [(node, int) for entry in reservations for node in named("numaNode", entry)]
    for field, wanted in typed:
        found = _type_of(field)
        if found in _NOUNS and found is not wanted:
            text = shortened(field.text())
            if wanted is str:
                truth = found is bool and json.dumps(field.boolean())  # the kubelet would not take "yes"
                way_out = f'write it in quotes: "{truth or text}"'
            else:
                way_out = f"write {text} without quotes" if found is str else f"write {_NOUNS[wanted]}"
            problem = f"{field.place} is {_NOUNS[found]}, and the kubelet loads only {_NOUNS[wanted]} there"
            yield Concern("wrong_type", problem, way_out)


def ignored_fields(document: Field, *, drop_in: bool) -> Iterator[Concern]:
    """A warning for each likely slip in a field's name, which the kubelet ignores in favour of the default."""
    known = {name.lower(): name for name in FIELDS} | _USUAL_GUESSES
    read = {key for name in FIELDS for key in spellings(document.mapping(), name)} if drop_in else set(FIELDS)
    for key, field in document.entries():
        near = get_close_matches(shortened(key).lower().replace("-", ""), known, n=1, cutoff=_ALIKE)
        if near and key not in read:
            problem = f"{field.place} is not a field, and the kubelet ignores it"
            yield Concern("ignored_field", problem, f"write {known[near[0]]}")
        elif isinstance(field.value, dict) and (nested := [name for name in FIELDS if name in field.value]):
            problem = f"{field.place} is not a field, and the kubelet ignores the {nested[0]} in it"
            yield Concern("ignored_field", problem, "move the settings to the top level")


def missing_header(document: Field) -> Iterator[Concern]:
    """A warning if apiVersion or kind is missing. It is no blocker, since an excerpt suffices for other checks."""
    if lines := [f"`{key}: {value}`" for key, value in _HEADER.items() if document.get(key).text() != value]:
        problem = f"{document.place} is not a whole configuration file, and the kubelet would not load it as it is"
        yield Concern("missing_header", problem, f"the file that you install needs {' and '.join(lines)}")


def _type_of(field: Field) -> type:
    if not isinstance(field.value, Unquoted):
        return type(field.value)
    meaning = field.value.meaning()
    return int if isinstance(meaning, float) and meaning.is_integer() else type(meaning)  # YAML's 2.0 arrives as 2
