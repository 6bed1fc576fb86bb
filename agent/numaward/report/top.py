"""`top` as JSON."""

from collections.abc import Iterable
from dataclasses import asdict

from numaward.diagnosis.overview import NoFigure, Overview, Row
from numaward.model.findings import Finding
from numaward.report.values import kernel_list


def overview_json(overview: Overview) -> dict[str, object]:
    return {
        "window_seconds": _rounded(overview.window_seconds),
        "containers": [_row_json(row) for row in overview.rows],
        "node_findings": _findings_json(overview.node_findings),
        "cpus": [
            {
                "cpu": each.cpu,
                "numa_node": each.numa_node,
                "pool": each.pool,
                "pod": each.pod,
                "busy_ratio": _rounded(each.busy_ratio),
            }
            for each in sorted(overview.cpus, key=lambda each: each.cpu)
        ],
        "unseen": overview.unseen,
    }


def _row_json(row: Row) -> dict[str, object]:
    figures = {
        "used_cores": row.used_cores,
        "limit_cores": row.limit_cores,
        "throttled_ratio": row.throttled_ratio,
        "wait_ratio": row.wait_ratio,
        "remote_ratio": row.remote_ratio,
    }
    return {
        **asdict(row.subject),
        **{name: None if isinstance(figure, NoFigure) else _rounded(figure) for name, figure in figures.items()},
        "not_measurable": [name for name, figure in figures.items() if figure is NoFigure.UNKNOWN],
        "cpus": kernel_list(row.cpus),
        "numa_nodes": kernel_list(row.numa_nodes),
        "pinned": row.pinned,
        "findings": _findings_json(row.findings),
    }


def _findings_json(findings: Iterable[Finding]) -> list[dict[str, object]]:
    return [{"rule": each.rule, "severity": each.severity, "summary": each.summary} for each in findings]


def _rounded(number: float | None) -> float | None:
    return None if number is None else round(number, 6)
