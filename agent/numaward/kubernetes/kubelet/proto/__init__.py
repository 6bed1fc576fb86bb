"""Generated code for the kubelet's PodResources service."""
