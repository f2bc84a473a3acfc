---
# A watcher cannot see one fault behind another, so those that hide others have their own times.
version: 1
seed: 186
max_hosts: 4
steps:
  - {fault: overheat, groups: racks, same: clique, hosts: all, gpus: all, spread: 1s, for: 6s}
  - {fault: pcie-degraded, groups: hopper, hosts: 50%, gpus: 2, for: 6s}
  - {fault: nvlink-down, for: 1s, repeat: 3, every: 2s}
  - {xid: 13, count: 50, hosts: 2, after: 3s}
  - {fault: [fallen-off-bus, uncontained-ecc, missing-gpu], hosts: 3, after: 8s, for: 3s}
  - {fault: [hang, version-mismatch, driver-not-loaded], hosts: 3, after: 12s, for: 10s}
rates:
  mix: {double-bit-ecc: 3, mmu-fault: 2, row-remap-failure: 1}
  per_1000_node_days: 64
  period: 30d
  within: 6s
  for: 1s
