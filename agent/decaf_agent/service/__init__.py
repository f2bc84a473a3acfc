"""The agent as a program: its command line, its life under systemd, and its probes."""
