"""`memory.numa_stat`: bytes on cgroup v2, pages on v1."""

from __future__ import annotations

import re

from numaward.model.samples import NumaMemory

_COLUMN = re.compile(r"N([0-9]{1,5})=([0-9]{1,20})(?!\S)")


def parse_numa_stat(text: str | None, version: int, page_size: int) -> NumaMemory:
    lines = f"\n{text or ''}\n"

    def by_node(key: str) -> dict[int, int]:
        if version == 2:
            start, unit = lines.find(f"\n{key} "), 1
        else:  # v1's plain lines leave out descendants, and so show nothing for a pod
            prefix = "hierarchical_" if "\nhierarchical_" in lines else ""
            start, unit = lines.find(f"\n{prefix}{key}="), page_size
        if start < 0:
            return {}
        columns = _COLUMN.findall(lines, start, lines.find("\n", start + 1))
        return {int(node): int(amount) * unit for node, amount in columns}

    return NumaMemory(by_node("anon"), by_node("file"))
