"""Runtime changes: each command turns one overrides document into another."""
