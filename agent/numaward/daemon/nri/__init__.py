"""A plugin of the container runtime's Node Resource Interface: from its socket to plain values, and back."""
