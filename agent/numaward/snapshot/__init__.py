"""Takes a snapshot of a node and of its agent's records."""
