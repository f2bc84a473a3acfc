"""Pure functions from a node to a node, with the journal records of what changed."""
