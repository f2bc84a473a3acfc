---
requires_ansible: ">=2.17.0"
action_groups:
  node:
    - fabric_health
    - failure
    - faults
    - metrics
    - node_info
    - nvlink_error
    - override
    - reset
    - sram_ecc
