"""NVIDIA's IMEX programs on a node, and the status that they report."""
