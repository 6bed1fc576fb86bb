"""Converts model values to protobuf and back, for the agent and its clients."""
