"""The shell around `numaward.enforcement`: its lock, ledger commits, cgroup reads and timers."""
