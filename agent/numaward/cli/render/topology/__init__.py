"""Draws a machine's topology."""
