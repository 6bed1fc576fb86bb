"""How `mergeKubeletConfigurations` lays drop-ins (KEP-3983) over the file, and what a key's case does to that.

It patches key by key, so that each spelling of a field survives by itself. It then reads the result in byte order of
the keys, without regard to case: of two spellings, the one that sorts last wins, whichever file came last.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from functools import reduce

from numaward.kubernetes.documents.fields import Field
from numaward.kubernetes.kubelet.strictness import FIELDS, RESERVED_MEMORY, spellings
from numaward.model.preflight import Concern

# The kubelet fills these in before the first patch, so a spelling that sorts earlier loses to the default.
_DEFAULTED = (
    "cpuManagerPolicy",
    "memoryManagerPolicy",
    "topologyManagerPolicy",
    "topologyManagerScope",
    "maxPods",
    "cpuCFSQuota",
    "failCgroupV1",
)
_DEFAULT = Field(None, "its own default")


def with_drop_ins(file: Mapping[str, Field], drop_ins: Sequence[Field]) -> dict[str, Field]:
    """The fields that we read, each under its proper name. Maps under several spellings are joined."""
    return {name: reduce(patched, written) for name, written in _written(file, drop_ins).items() if written}


def overruled_fields(file: Mapping[str, Field], drop_ins: Sequence[Field]) -> Iterator[Concern]:
    for name, written in _written(file, drop_ins).items():
        for place, loser in enumerate(written):
            winners = [each for each in written[place + 1 :] if _overlap(loser, each)]
            if loser.is_set and winners:
                problem = f"{loser.place} loses to another spelling: the kubelet takes {winners[-1].place}"
                yield Concern("ignored_field", problem, f"write {name} in every file")


def patched(base: Field | None, patch: Field) -> Field:
    """A JSON merge patch, one level deep, which is as deep as the maps that we read go."""
    if not isinstance(patch.value, dict):
        return patch
    if base is None or not isinstance(base.value, dict):
        base = patch
    merged = {key: value for key, value in {**base.mapping(), **patch.value}.items() if value is not None}
    return patch._replace(value=merged, source=" or ".join(dict.fromkeys((base.source, patch.source))))


def _written(file: Mapping[str, Field], drop_ins: Sequence[Field]) -> dict[str, list[Field]]:
    """For each field, what the patches leave under each of its spellings, in the order in which they are read."""
    keys = dict.fromkeys(_DEFAULTED, _DEFAULT)
    keys |= {name: file[name] for name in FIELDS if name in file and not _is_empty(name, file[name])}
    for drop_in in drop_ins:
        for key, patch in drop_in.entries():
            if not patch.is_set:
                keys.pop(key, None)
            elif key.lower() == RESERVED_MEMORY.lower():
                keys[key] = _respelt_reservations(patch)
            else:
                keys[key] = patched(keys.get(key), patch)
    return {name: [keys[key] for key in spellings(keys, name)] for name in FIELDS}


def _is_empty(name: str, field: Field) -> bool:
    """Whether the kubelet drops this value of the main file before the patches, so that it overrules nothing."""
    return field.value in (None, "", []) or (name == "podsPerCore" and field.value in (0, "0"))


def _respelt_reservations(reservations: Field) -> Field:
    def respelt(entry: Field) -> dict[str, object]:
        written = {name: spellings(entry.mapping(), name) for name in ("numaNode", "limits")}
        return {name: reduce(patched, map(entry.get, keys)).value for name, keys in written.items() if keys}

    if not isinstance(reservations.value, list):
        return reservations
    return reservations._replace(value=[respelt(entry) for entry in reservations.items()])


def _overlap(one: Field, other: Field) -> bool:
    if isinstance(one.value, dict) and isinstance(other.value, dict):
        return not one.value.keys().isdisjoint(other.value)
    return True
