"""The commands that stand on the host for those of a GPU node. Each file registers its own."""
