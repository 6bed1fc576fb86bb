"""Decides which CPUs each container has under `--enforce`. Pure; `daemon.enforcer` connects it to the runtime."""
