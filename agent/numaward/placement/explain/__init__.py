"""Explains a decision: what was short, what keeps a pod from being pinned, and which changes would pass."""
