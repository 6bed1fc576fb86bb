"""Draws `top`."""
