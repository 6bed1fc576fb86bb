"""Fuzzes the parsers that are ours, with atheris: `make fuzz`."""
