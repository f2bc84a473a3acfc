"""What users write: the field table, profiles, overrides and topology."""
