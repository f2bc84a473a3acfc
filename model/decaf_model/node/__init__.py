"""The typed state of a node, and the health of each GPU that follows from it."""
