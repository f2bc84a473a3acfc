---
# An operator's runbook, in stock commands: from a reset to a reload to a reboot.
scenario:
  name: runbook
  test_sequence: [destroy, create, prepare, converge, verify, side_effect, destroy]
