"""A fleet's journals, and a score, as files for people and programs."""
