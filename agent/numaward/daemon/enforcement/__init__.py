"""Applies allocations to containers through NRI. `enforcer`, `keeper` and `cgroups` act; the rest is pure."""
