"""Captures: what `nvidia-smi -q -x` printed on a real node."""
