"""Turns Kubernetes objects into model values."""
