"""The kernel log: what the driver says there, and a log for hosts that have none."""
