"""What both the agent and the ctl do to real processes. The model only says which are to die."""
