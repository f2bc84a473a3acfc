---
requires_ansible: ">=2.17.0"
action_groups:
  node:
    - fabric_health
    - failure
    - faults
    - metrics
    - mig
    - node_info
    - nvlink_error
    - override
    - process
    - reset
    - sram_ecc
