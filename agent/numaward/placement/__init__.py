"""The kubelet's placement decisions, as pure functions."""
