"""A device plugin for Nomad."""
