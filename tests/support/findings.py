"""Made-up findings, for tests of what keeps and carries them."""

from numaward.model.findings import Advice, Diagnosis, Finding, FindingRef, NodePresence, Rule, Severity, Subject
from numaward.model.idset import IdSet


def finding(pod="api", severity=Severity.WARNING, rule=Rule.REMOTE_MEMORY, weight=0.5, cgroup="/kubepods/a"):
    """Every field is set."""
    return Finding(
        rule,
        severity,
        Subject("shop", pod, "app", cgroup),
        "Most of its memory is remote.",
        {"remote_ratio": 0.75, "anon_bytes": 2**40, "cpus": "2-3"},
        ("/sys/fs/cgroup/kubepods/a/memory.numa_stat",),
        Advice("Bind its memory.", ("memoryManagerPolicy: Static",), "A drain."),
        weight,
        (NodePresence(0, IdSet.parse("2-3"), 0, ("gpu-0",)), NodePresence(1, IdSet(), None)),
        Subject(cgroup="/system.slice/backup.service"),
        FindingRef(Rule.NUMA_NODE_FULL, Subject()),
    )


def diagnosis(*findings, seconds=30):
    return Diagnosis(seconds, findings, (), ())
