"""Real workloads in real cgroups, judged by `numaward diagnose`. docs/accuracy.md explains the method."""
