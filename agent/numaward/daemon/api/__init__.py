"""The agent's gRPC and HTTP servers."""
