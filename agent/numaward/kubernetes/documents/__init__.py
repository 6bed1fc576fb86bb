"""Reads YAML and JSON as kubectl does, and keeps each value's place for error messages."""
