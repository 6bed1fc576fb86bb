"""Reads the kubelet's flags, and gives them as the configuration fields that they set."""

import re
import shlex
from collections.abc import Sequence
from typing import NamedTuple

from numaward.kubernetes.documents.fields import Field, shortened
from numaward.model.errors import InputError

_SINGLE_VALUES = {
    "cpu-manager-policy": "cpuManagerPolicy",
    "memory-manager-policy": "memoryManagerPolicy",
    "topology-manager-policy": "topologyManagerPolicy",
    "topology-manager-scope": "topologyManagerScope",
    "reserved-cpus": "reservedSystemCPUs",
    "kube-reserved-cgroup": "kubeReservedCgroup",
    "system-reserved-cgroup": "systemReservedCgroup",
    "max-pods": "maxPods",
    "pods-per-core": "podsPerCore",
    "cpu-cfs-quota": "cpuCFSQuota",
    "fail-cgroupv1": "failCgroupV1",
}
_CPU_OPTIONS = "cpu-manager-policy-options"
_MAPS = {
    _CPU_OPTIONS: "cpuManagerPolicyOptions",
    "topology-manager-policy-options": "topologyManagerPolicyOptions",
    "kube-reserved": "kubeReserved",
    "system-reserved": "systemReserved",
    "eviction-hard": "evictionHard",
    "feature-gates": "featureGates",
}
_IGNORE_EVICTION = "experimental-allocatable-ignore-eviction"
_SWITCHES = ("cpu-cfs-quota", "fail-cgroupv1", _IGNORE_EVICTION)  # these never take the next word as their value
_GO_BOOLEANS = {"1": "true", "t": "true", "T": "true", "0": "false", "f": "false", "F": "false"}

_ASSIGNMENT = re.compile(r"(?:export\s+)?[A-Z][A-Z0-9_]*=")
_FLAG = re.compile(r"--[a-z]")


class Flag(NamedTuple):
    name: str
    value: str
    source: str

    @property
    def field(self) -> Field:
        return Field(self.value, self.source, f"--{self.name}")


def is_flags_file(text: str) -> bool:
    first = next(iter(_lines(text)), "")
    return bool(_FLAG.match(first) or (_ASSIGNMENT.match(first) and ("KUBELET" in text or "--" in text)))


def parse_flags_file(text: str, source: str) -> list[Flag]:
    """The flags in lines of flags, or of variables that hold flags, as in kubeadm-flags.env."""
    words: list[str] = []
    for line in _lines(text):
        assignment = _ASSIGNMENT.match(line)
        try:
            quoted = shlex.split(line[assignment.end() :] if assignment else line, comments=True)
            words += shlex.split(" ".join(quoted).replace("\N{NO-BREAK SPACE}", " "))
        except ValueError:
            raise InputError(f"{source}: a quote is never closed; close it on the same line") from None
    return parse_flags(words, source)


def parse_flags(words: Sequence[str], source: str) -> list[Flag]:
    flags = []
    for word, following in zip(words, [*words[1:], ""], strict=False):
        if _FLAG.match(word):
            name, equals, value = word[2:].partition("=")
            name = name.replace("_", "-")
            if name in _SWITCHES:
                value = _GO_BOOLEANS.get(value, value) if equals else "true"
            elif not equals:
                value = following
            flags.append(Flag(name, value, source))
    return flags


def last_value(flags: Sequence[Flag], name: str) -> str:
    return next((flag.value for flag in reversed(flags) if flag.name == name), "")


def configuration_of(flags: Sequence[Flag]) -> dict[str, Field]:
    """The fields that the flags set. A repeated flag adds to a map or a list, and replaces a single value."""
    fields: dict[str, Field] = {}
    maps: dict[str, dict[str, str]] = {}
    reservations: list[object] = []
    ignore_eviction = False
    for flag in flags:
        if flag.name in _SINGLE_VALUES:
            fields[_SINGLE_VALUES[flag.name]] = flag.field
        elif flag.name in _MAPS:
            maps.setdefault(flag.name, {}).update(_pairs(flag, flag.value))
            fields[_MAPS[flag.name]] = flag.field._replace(value=maps[flag.name])
        elif flag.name == "reserved-memory":
            for reservation in filter(None, flag.value.split(";")):
                node, _, limits = reservation.partition(":")
                reservations.append({"numaNode": node.strip(), "limits": _pairs(flag, limits)})
            fields["reservedMemory"] = flag.field._replace(value=reservations)
        elif flag.name == _IGNORE_EVICTION:
            ignore_eviction = flag.field.boolean()
    if ignore_eviction:  # placement uses the thresholds only to work out what is allocatable
        fields["evictionHard"] = Field({}, "")
    return fields


def _pairs(flag: Flag, text: str) -> dict[str, str]:
    sign = "<" if flag.name == "eviction-hard" else "="
    pairs = {}
    # The kubelet takes one CPU option for each flag: a comma there is part of the value.
    for pair in filter(None, [text] if flag.name == _CPU_OPTIONS else text.split(",")):
        key, found, value = (part.strip() for part in pair.partition(sign))
        if not found:
            raise flag.field.error(f'"{shortened(pair)}" has no value; write NAME{sign}VALUE')
        pairs[key] = _GO_BOOLEANS.get(value, value) if flag.name == "feature-gates" else value
    return pairs


def _lines(text: str) -> list[str]:
    lines = (line.strip() for line in re.sub(r"\\\r?\n", " ", text).splitlines())
    return [line for line in lines if line and not line.startswith("#")]
