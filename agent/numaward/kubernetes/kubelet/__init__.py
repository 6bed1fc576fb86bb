"""Reads the kubelet's configuration, version, checkpoints and PodResources service."""
