"""The rules of diagnosis, grouped by the resource that they judge."""
