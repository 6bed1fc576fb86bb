"""Draws a plan."""
