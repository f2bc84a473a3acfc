"""NVIDIA's IMEX archive: which one Decaf stages, and how it is checked."""
