"""Asks many nodes one question, and merges their answers. The nodes are snapshots, or agents behind kubectl."""
