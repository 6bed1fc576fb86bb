"""Readers of cgroup v1 and v2: one file for each controller's interface."""
