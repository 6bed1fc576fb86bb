"""Generates the chart's Grafana dashboards and Prometheus rules."""
