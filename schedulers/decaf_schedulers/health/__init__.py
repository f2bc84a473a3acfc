"""Grade a node's GPU faults, and report them as NodeD does."""
