"""A node that can be asked questions, whether an agent, a root or a snapshot answers them."""
