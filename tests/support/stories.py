"""A made-up node at two moments. A test says what grew in between."""

import json

from numaward.diagnosis.diagnose import diagnose
from numaward.host.root import MemoryRoot
from numaward.model.idset import IdSet
from numaward.model.thresholds import Thresholds
from tests.support.machines import SMALL, machine_tree
from tests.support.nodes import Node, container_id, window_between

MIB = 1 << 20
_START = 1000  # counters do not begin at zero, so that a total is never mistaken for growth


class Story:
    def __init__(self, seconds=10, version=2, shape=SMALL):
        self.seconds = seconds
        self.version = version
        self.nodes = Node(version), Node(version)
        self.online = IdSet(cpu.id for cpu in shape.cpus())
        self._shares = {}
        self._pinned = {}
        self._next_pid = 100
        for node, elapsed in zip(self.nodes, (0, seconds), strict=True):
            files, links = machine_tree(shape)
            node.files |= files | {"proc/uptime": f"{_START + elapsed} 0\n"}
            node.links |= links
        self.load(self.online)

    def put(self, path, text, later=None):
        self.nodes[0].files[path], self.nodes[1].files[path] = text, later or text

    def write(self, path, name, text, later=None):
        self.put(self.nodes[0].file(path, name), text, later)

    def grow(self, file, **growth):
        self.put(file, *("".join(f"{k} {_START + round(v * late)}\n" for k, v in growth.items()) for late in (0, 1)))

    def load(self, cpus, busy=0.1, steal=0.0, irq=0.0):
        self._shares |= dict.fromkeys(cpus, (busy - steal - irq, 0, 0, 1 - busy, 0, irq, 0, steal))

        def stat(ticks):
            rows = {cpu: " ".join(str(_START + round(s * ticks)) for s in each) for cpu, each in self._shares.items()}
            return "".join(f"cpu{cpu} {row} 0 0\n" for cpu, row in sorted(rows.items()))

        self.put("proc/stat", stat(0), stat(self.seconds * 100))

    def cgroup(self, path, limit=None, used=1.0, periods=0, throttled=0, stalled=0.0, cpus=None, mems="0-1"):
        """`limit` is in CPUs, and `used` and `stalled` in seconds."""
        stat, quota = self.nodes[0].file(path, "cpu.stat"), limit and round(limit * 100_000)
        counts = {"nr_periods": periods, "nr_throttled": throttled}
        if self.version == 2:
            self.grow(stat, usage_usec=used * 1e6, throttled_usec=stalled * 1e6, **counts)
            self.write(path, "cpu.max", f"{quota or 'max'} 100000\n")
        else:
            self.grow(stat, throttled_time=stalled * 1e9, **counts)
            self.write(path, "cpuacct.usage", f"{_START}\n", f"{_START + round(used * 1e9)}\n")
            self.write(path, "cpu.cfs_quota_us", f"{quota or -1}\n")
            self.write(path, "cpu.cfs_period_us", "100000\n")
        for name, ids in (("cpus", cpus or self.online), ("mems", mems)):
            self.write(
                path, f"cpuset.{name}.effective" if self.version == 2 else f"cpuset.effective_{name}", f"{ids}\n"
            )
        self.write(path, "cgroup.procs", "0\n")
        return path

    def pod(self, name, guaranteed=False, **counters):
        uid = container_id(name)[:32]
        return self.cgroup(f"/kubepods{'' if guaranteed else '/burstable'}/pod{uid}", **counters)

    def container(self, pod="web", name="app", pinned=None, guaranteed=False, **counters):
        """`pinned` also gives the node a static kubelet whose checkpoint says so."""
        uid, identity = container_id(pod)[:32], container_id(pod + name)
        parent = self.pod(pod, guaranteed or bool(pinned))
        for node in self.nodes:
            node.link(identity, name, pod, uid=uid)
        if pinned:
            self._pinned.setdefault(uid, {})[name] = pinned
            held = IdSet.union(IdSet.parse(cpus) for each in self._pinned.values() for cpus in each.values())
            state = {"policyName": "static", "defaultCpuSet": str(self.online - held), "entries": self._pinned}
            self.put("var/lib/kubelet/cpu_manager_state", json.dumps(state))
            self.put("var/lib/kubelet/config.yaml", 'cpuManagerPolicy: static\nreservedSystemCPUs: "0"\n')
        return self.cgroup(f"{parent}/{identity}", **{"cpus": pinned} | counters)

    def memory(self, path, *anon_mib):
        unit = 1 if self.version == 2 else 4096
        columns = " ".join(f"N{node}={size * MIB // unit}" for node, size in enumerate(anon_mib))
        total = "" if self.version == 2 else f"={sum(anon_mib) * MIB // unit}"
        self.write(path, "memory.numa_stat", f"anon{total} {columns}\n")

    def threads(self, path, each, allowed=None):
        """One process. Each thread is (seconds run, seconds waited, migrations, last CPU). Returns their folders."""
        pid, self._next_pid = self._next_pid, self._next_pid + len(each)
        self.put(f"proc/{pid}/cgroup", f"0::{path}\n" if self.version == 2 else f"4:cpu:{path}\n")
        folders = [f"proc/{pid}/task/{tid}" for tid in range(pid, pid + len(each))]
        for tid, (folder, (run, wait, moves, cpu)) in enumerate(zip(folders, each, strict=True), pid):
            later = f"{_START + round(run * 1e9)} {_START + round(wait * 1e9)} 9\n"
            self.put(f"{folder}/schedstat", f"{_START} {_START} 1\n", later)
            self.put(f"{folder}/sched", *(f"a (1, #threads: 1)\n---\nse.nr_migrations : {5 + n}\n" for n in (0, moves)))
            self.put(f"{folder}/stat", f"{tid} (a b) R " + "1 " * 35 + f"{cpu} 0 0\n")
            self.put(f"{folder}/status", f"Name:\ta\nCpus_allowed_list:\t{allowed or self.online}\n")
        return folders

    def pressure(self, path, kind, share):
        totals = (f"some avg10=0.00 total={_START + round(share * self.seconds * 1e6) * late}\n" for late in (0, 1))
        self.write(path, f"{kind}.pressure", *totals)

    def interrupts(self, file="interrupts", **rows):
        """Each row is the end of its line, and the rate a second by CPU. A device's label is `irq` and its number."""

        def text(seconds):
            lines = [" ".join(f"CPU{cpu}" for cpu in self.online)]
            for label, (ending, rates) in rows.items():
                counts = " ".join(str(_START + rates.get(cpu, 0) * seconds) for cpu in self.online)
                lines.append(f"{label.removeprefix('irq')}: {counts}  {ending}")
            return "\n".join(lines) + "\n"

        self.put(f"proc/{file}", text(0), text(self.seconds))

    def roots(self):
        return [MemoryRoot(node.files, node.links) for node in self.nodes]

    def window(self):
        return window_between(*self.roots())

    def diagnosis(self, **thresholds):
        return diagnose(self.window(), Thresholds(**thresholds))


def rules(diagnosis):
    """The findings, in their order."""
    return [(finding.rule, finding.severity) for finding in diagnosis.findings]


def reason(verdicts, rule):
    return next(verdict.reason for verdict in verdicts if verdict.rule == rule)
