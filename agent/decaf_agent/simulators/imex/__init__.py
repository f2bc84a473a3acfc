"""NVIDIA's IMEX archive: which one, how it is checked, and how it is fetched."""
