"""Converts model values to the public JSON. Every key here is a promise to users' scripts."""
