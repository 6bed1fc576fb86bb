"""The kubelet's placement decisions, as pure functions. The Go names that rules cite are those of kubelet 1.34."""
