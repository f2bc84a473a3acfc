"""Scoring: a fleet's journals, compared with what its monitoring and its automation did."""
