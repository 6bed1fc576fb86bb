"""Reads Linux. Every read goes through a `Root`."""
