"""Sources of alerts. Each is one file here, with a subclass of `Source`."""
