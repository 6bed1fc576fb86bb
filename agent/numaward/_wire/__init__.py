"""What the agent and its clients agree on: where the sockets are, and how model values travel as protobuf."""
