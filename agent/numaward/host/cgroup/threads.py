"""Finds the threads of a cgroup and of its descendants, from inside any PID or cgroup namespace.

A cgroup lists ids of the reader's PID namespace: without hostPID, v2 shows zeros, v1 nothing, and the reader's own
container ids that mean other processes in the host's proc. There, each process's own `cgroup` file has to tell.

https://man7.org/linux/man-pages/man7/cgroups.7.html
"""

import re
from collections import defaultdict
from collections.abc import Mapping
from typing import NamedTuple

from numaward.host.root import Root
from numaward.model.cgroups import CgroupMounts

_V1_LINE = re.compile(r"^[0-9]+:(?:[^:\n]*,)?cpu(?:,[^:\n]*)?:(.*)$", re.MULTILINE)
_V2_LINE = re.compile(r"^0::(.*)$", re.MULTILINE)
_CONTAINER_ID = re.compile(r"[0-9a-f]{64}")
_ROUNDS_TRUSTED = 10  # a process seldom changes cgroup once its runtime has placed it

Folders = Mapping[str, str]  # by each thread's id, what comes before that id in the path of its folder


class Membership(NamedTuple):
    """A process's cgroup, as the reader's cgroup namespace shows it."""

    names: tuple[str, ...]
    partial: bool  # it began with `..`, so its first names are missing

    def lies_in(self, group: tuple[str, ...]) -> bool:
        if self.names[: len(group)] == group:
            return True
        if group[-1] not in self.names:
            return False
        shown = self.names[: self.names.index(group[-1]) + 1]
        return (self.partial and group[-len(shown) :] == shown) or bool(_CONTAINER_ID.search(group[-1]))


class ThreadFinder:
    """Finds cgroups' threads, for one caller at a time. Call `next_round` whenever time has passed."""

    def __init__(self) -> None:
        self._memberships: dict[str, tuple[Membership | None, bool]] = {}  # by pid, with whether two looks have agreed
        self._by_name: dict[str, list[str]] | None = None  # pids, under each name in their cgroup's path
        self._scans = 0

    def next_round(self) -> None:
        self._by_name = None

    def find(self, root: Root, mounts: CgroupMounts, path: str, last: Folders | None = None) -> Folders:
        """The cgroup's threads. `last`, the previous answer, stands while the cgroup lists the same ones."""
        group = tuple(path.split("/")[1:])
        if not group:
            return {}
        return _listed(root, mounts, path, group, last) or self._matched(root, group)

    def _matched(self, root: Root, group: tuple[str, ...]) -> dict[str, str]:
        if self._by_name is None:
            self._by_name = self._scan(root)
        threads: dict[str, str] = {}
        for pid in self._by_name.get(group[-1], ()):
            if (cgroup := read_membership(root, pid)) and cgroup.lies_in(group):  # its id may have been reused
                threads |= _threads_of(root, pid)
        return threads

    def _scan(self, root: Root) -> dict[str, list[str]]:
        self._scans += 1
        memberships, by_name = {}, defaultdict(list)
        for pid in sorted(filter(_is_id, root.names("proc"))):
            known, settled = self._memberships.get(pid, (None, False))
            trusted = settled and (int(pid) + self._scans) % _ROUNDS_TRUSTED
            cgroup = known if trusted else read_membership(root, pid)
            memberships[pid] = cgroup, cgroup is not None and cgroup == known
            for name in set(cgroup.names) if cgroup else ():
                by_name[name].append(pid)
        self._memberships = memberships
        return by_name


def _listed(root: Root, mounts: CgroupMounts, path: str, group: tuple[str, ...], last: Folders | None) -> Folders:
    """The threads that the cgroup lists, or none unless those ids are the ids of the root's proc."""
    tids: list[str] = []
    visited, pending = [], [mounts.cpu + path]
    while pending:
        visited.append(folder := pending.pop())
        tids += (root.read(f"{folder}/{'cgroup.threads' if mounts.version == 2 else 'tasks'}") or "").split()
        if "0" in tids:
            return {}
        pending += (f"{folder}/{name}" for name in sorted(root.folders(folder)))
    if last and last.keys() == set(tids):
        return last
    pids = [pid for folder in visited for pid in (root.read(f"{folder}/cgroup.procs") or "").split()]
    if "0" in pids:
        return {}
    threads: dict[str, str] = {}
    outsiders = False
    for member in (*pids, *tids):
        if member in threads or not _is_id(member):
            continue
        if (cgroup := read_membership(root, member)) and not cgroup.lies_in(group):
            outsiders = True
        else:
            threads |= _threads_of(root, member)
    if not outsiders and not tids:
        return threads
    # A process can have threads in several cgroups, so an outsider is harmless only if every listed thread is found.
    members = {tid: threads[tid] for tid in tids if tid in threads}
    return {} if outsiders and len(members) < len(set(tids)) else members


def _threads_of(root: Root, pid: str) -> dict[str, str]:
    return dict.fromkeys(sorted(root.names(f"proc/{pid}/task")), f"proc/{pid}/task/")


def read_membership(root: Root, pid: str) -> Membership | None:
    text = root.read(f"proc/{pid}/cgroup") or ""
    line = _V1_LINE.search(text) or _V2_LINE.search(text)
    if not line:
        return None
    return Membership(tuple(name for name in line[1].split("/") if name not in ("", "..")), line[1].startswith("/.."))


def _is_id(name: str) -> bool:
    return name.isascii() and name.isdigit() and len(name) <= 10
