"""Decaf's model of a GPU node: formats, merging, runtime changes and the state compiler."""

__version__ = "0.3.0"
