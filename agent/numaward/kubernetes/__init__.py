"""Reads Kubernetes: manifests, the kubelet's configuration and state, container names."""
