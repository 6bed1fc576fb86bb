"""Draws model values for the terminal."""
