"""Values that only `plan` needs: a cluster's nodes, workloads, queues and autoscalers, and the plan itself."""
