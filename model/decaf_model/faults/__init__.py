"""Named faults: what each shows, when it starts and ends, and what cures it."""
