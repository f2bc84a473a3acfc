"""Readings that follow what containers and schedulers were given."""
