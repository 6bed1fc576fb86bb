import re
from dataclasses import replace

import pytest

from numaward.cli.render.top.drawing import draw
from numaward.diagnosis.overview import CpuUse, NoFigure, Overview, Pool, Row
from numaward.model.findings import NODE, Advice, Finding, Rule, Severity, Subject
from numaward.model.idset import IdSet

SUBJECT = Subject("payments-production", "settlement-worker-7d9f8b6c5-x2k9z", "istio-proxy")
FINDING = Finding(Rule.THROTTLED_BY_PARENT, Severity.SEVERE, SUBJECT, "long " * 40, {}, (), Advice("", (), ""))
ROW = Row(SUBJECT, 123.4, 0.125, 1.0, 1.0, 1.0, IdSet(range(576)), IdSet(range(64)), False, (FINDING, FINDING))


def crowded(count, nodes, rows=(ROW,) * 300):
    cpus = (CpuUse(cpu, cpu * nodes // count, Pool.PINNED, f"a/{cpu // 3}", 1.0) for cpu in range(count))
    cpus = (CpuUse(0, 0, Pool.RESERVED, None, 1.0), *list(cpus)[1:])
    return Overview(6.0, cpus, rows, (replace(FINDING, subject=NODE),) * 3, None)


def lines_of(overview, width=80, height=24):
    return [line.plain for line in draw(overview, width, height).renderables]


@pytest.mark.parametrize("count", [1, 2, 8, 32, 33, 96, 192, 384, 512, 576])
def test_every_machine_fits_80_by_24_with_all_of_its_cpus(count):
    for nodes in (each for each in (1, 2, 3, 4, 8, 12, 16, 17, 24, 32, 64) if each <= count):
        lines = lines_of(crowded(count, nodes))
        assert len(lines) == 24
        assert max(map(len, lines)) <= 80
        legend = next(line for line in lines if " shared" in line)
        assert not legend.endswith("…")
        per_cell = int(match[1]) if (match := re.search(r"(\d+) CPUs/cell", legend)) else 1
        cells = "".join(lines).count("█")
        sizes = [sum(cpu * nodes // count == node for cpu in range(count)) for node in range(nodes)]
        assert cells in (3 * count, sum(-(-size // per_cell) for size in sizes)), (count, nodes)
        shown = sum(line.endswith(" !! throttled-by-parent+") for line in lines)
        assert shown >= 8
        assert lines[-1].startswith(f"{300 - shown} more rows")


@pytest.mark.parametrize(("width", "height"), [(1, 1), (20, 3), (50, 10), (79, 23), (300, 90)])
def test_any_terminal_is_filled_and_never_overrun(width, height):
    wide = replace(ROW, subject=Subject(cgroup="/" + "漢字" * 90))
    lines = draw(crowded(512, 8, (wide, ROW) * 60), width, height).renderables
    assert len(lines) == height
    assert max(line.cell_len for line in lines) <= width


def test_a_view_printed_once_has_every_row():
    assert sum("x2k9z" in line for line in lines_of(crowded(8, 1), height=None)) == 300


def test_unknown_is_not_zero():
    gaps = Row(
        Subject(cgroup="/a"),
        NoFigure.UNKNOWN,
        NoFigure.DOES_NOT_APPLY,
        0,
        0.001,
        NoFigure.UNKNOWN,
        None,
        None,
        False,
        (),
    )
    lines = lines_of(Overview(None, (CpuUse(0, 0, Pool.SHARED, None, None),), (gaps,), (), None))
    assert ["/a", "?", "-", "0%", "<1%", "?", "?", "?"] in [line.split() for line in lines]
    assert " node 0 ???" in lines


def test_the_map_and_the_table_share_a_pod_s_letter():
    owners = [(Pool.RESERVED, None), (Pool.PINNED, "a/other"), (Pool.PINNED, "a/db"), (Pool.SHARED, None)]
    cpus = tuple(CpuUse(cpu, 0, *owner, cpu / 3) for cpu, owner in enumerate(owners))
    row = replace(ROW, subject=Subject("a", "db", "c"), cpus=IdSet([2]), numa_nodes=IdSet([0]), pinned=True)
    lines = lines_of(Overview(2.0, cpus, (row,), (), None))
    assert [line.split() for line in lines[2:4]] == [["node", "0", "▁▁▁", "▃▃▃", "▆▆▆", "███"], ["50%", *"#AB·"]]
    assert any(line.startswith("a/db/c") and " 0 B " in line for line in lines)
