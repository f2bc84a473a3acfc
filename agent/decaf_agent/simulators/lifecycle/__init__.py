"""The driver's life cycle: what stock commands ask of the kernel, the agent does."""
