"""Judges a kubelet configuration before it is rolled out: whether it starts, and what becomes of the pods."""
