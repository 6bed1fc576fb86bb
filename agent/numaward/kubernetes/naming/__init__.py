"""Finds the pod and container that each cgroup belongs to."""
