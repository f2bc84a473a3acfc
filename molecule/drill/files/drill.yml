---
# Every fault that the shipped rules catch with these exporters, most of them at once.
# With this seed, none hides another on its GPU.
version: 1
seed: 3577
steps:
  - {groups: first, for: 30s, fault: fallen-off-bus}
  - {groups: first, for: 30s, fault: missing-gpu}
  - {groups: first, for: 30s, fault: adapter-init-failed}
  - {groups: first, for: 30s, fault: uncontained-ecc}  # Not scored, as no metric shows it.
  - {groups: first, for: 30s, fault: gsp-timeout, count: 3}
  - {groups: first, for: 30s, fault: overheat}
  - {groups: first, for: 30s, fault: power-brake}
  - {groups: first, for: 30s, fault: power-reading-error}
  - {groups: first, for: 30s, fault: fan-error}
  - {groups: first, fault: gsp-exception}  # It lasts until the playbook cures it.
  - {groups: second, for: 50s, fault: hang}
  - {groups: second, for: 50s, fault: ib-port-down}
  - {groups: second, for: 50s, fault: ib-link-flap}
  - {groups: second, for: 50s, fault: ib-rate-degraded}
  - {groups: second, for: 50s, fault: ib-errors}
  - {groups: second, for: 20s, fault: fabric-manager-down}
  - {groups: second, for: 20s, fault: driver-not-loaded, after: 30s}
