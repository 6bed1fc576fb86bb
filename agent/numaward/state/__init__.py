"""Who owns a node's CPUs and what each pod holds, worked out from what the readers found. Pure."""
