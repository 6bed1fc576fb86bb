"""From two samples of a node to ranked findings, as pure functions."""
