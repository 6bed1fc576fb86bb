"""Records a real kube-scheduler's choices, and compares `numaward plan` with them."""
