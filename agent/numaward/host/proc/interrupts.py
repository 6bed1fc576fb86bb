"""proc/interrupts: how often each interrupt was raised on each CPU.

https://man7.org/linux/man-pages/man5/proc_interrupts.5.html
"""

import re

from numaward.host.parse import parse_number
from numaward.host.root import Root

_HEADING = re.compile(r"CPU([0-9]{1,5})(?!\S)")


def read_interrupts(root: Root) -> dict[str, dict[int, int]]:
    """Counts above zero, by a name such as `24 (eth0-rx-0)` or `LOC (Local timer interrupts)`, then by CPU."""
    heading, *lines = (root.read("proc/interrupts") or "").split("\n")
    cpus = [int(cpu) for cpu in _HEADING.findall(heading)]  # the online ones
    interrupts = {}
    for line in lines:
        label, _, rest = line.partition(":")
        columns = rest.split()
        counts, words = columns[: len(cpus)], columns[len(cpus) :]
        if words:  # a line without them, such as ERR, has one figure for the whole machine
            label = label.strip()
            # The handlers' names come last, after two spaces.
            about = rest.rstrip().rpartition("  ")[2] if label.isdigit() else " ".join(words)
            name = f"{label} ({about})"
            pairs = zip(cpus, counts, strict=True)
            interrupts[name] = {cpu: count for cpu, text in pairs if text != "0" and (count := parse_number(text))}
    return interrupts


def read_softirqs(root: Root) -> dict[str, dict[int, int]]:
    """Counts by a name such as `NET_RX`, then by CPU."""
    heading, *lines = (root.read("proc/softirqs") or "").split("\n")
    cpus = [int(cpu) for cpu in _HEADING.findall(heading)]
    rows = (line.partition(":") for line in lines if ":" in line)
    return {
        name.strip(): {cpu: parse_number(text) or 0 for cpu, text in zip(cpus, counts.split(), strict=False)}
        for name, _, counts in rows
    }
