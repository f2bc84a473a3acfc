"""Campaigns: from a YAML file and a fleet to a schedule for each host."""
