"""Readers of /proc: one file for each kernel interface."""
