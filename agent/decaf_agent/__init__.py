"""node-agent: keep a host looking like the GPU node that a profile describes."""
