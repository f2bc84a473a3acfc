"""The named faults. Each is one definition, in the file of its family."""
