"""Joins the readers' values into samples of a node, and samples into the windows that diagnosis judges."""
