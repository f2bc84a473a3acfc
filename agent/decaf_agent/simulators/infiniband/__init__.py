"""InfiniBand: sysfs, management datagrams, and the relay between nodes."""
