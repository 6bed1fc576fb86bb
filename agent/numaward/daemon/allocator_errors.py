"""Why the allocator did not answer. Each class stands for one gRPC status, and its message is for the caller."""


class AllocatorError(Exception):
    pass


class InvalidRequest(AllocatorError):
    """INVALID_ARGUMENT: the request is wrong whatever the state."""


class AlreadyExists(AllocatorError):
    """ALREADY_EXISTS: the pod holds an allocation for other resources."""


class FailedPrecondition(AllocatorError):
    """FAILED_PRECONDITION: the kubelet owns the CPUs, the ledger or the policy is unusable, or it is still held."""


class ResourceExhausted(AllocatorError):
    """RESOURCE_EXHAUSTED: the search for a placement is past its budget."""
