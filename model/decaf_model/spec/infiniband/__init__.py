"""InfiniBand: a node's adapters, and its place in a fabric."""
