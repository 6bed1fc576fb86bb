"""Rebuilds the kubelet's settings and assignments from what it tells."""
