"""Writes series in Prometheus' text format."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from prometheus_client import generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from numaward.daemon.metrics.catalogue import Kind, Series

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"


def render(series: Iterable[Series]) -> bytes:
    """A family without rows is left out."""
    return generate_latest(_Given(series))


class _Given(Collector):
    def __init__(self, series: Iterable[Series]) -> None:
        self._series = series

    def collect(self) -> Iterator[Metric]:
        for family, rows in self._series:
            if rows:
                build = CounterMetricFamily if family.kind is Kind.COUNTER else GaugeMetricFamily
                metric = build(family.name, family.help, labels=family.labels)
                for labels, value in rows:
                    metric.add_metric(labels, value)
                yield metric
