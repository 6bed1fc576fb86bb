"""`kubectl numaward`: the commands that ask a whole cluster from a laptop."""
