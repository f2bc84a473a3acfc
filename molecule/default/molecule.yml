---
# Three hosts with mixed profiles: roll out, break, crash the agent, heal and uninstall.
scenario:
  name: default
