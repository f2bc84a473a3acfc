---
# An upgrade reaches a host every 15 s, until a quarter of the fleet has it. It replaces the
# library under the running module, or leaves no module at all. It is rolled back after ten minutes.
version: 1
seed: 1
max_hosts: 25%
steps:
  - fault: [version-mismatch, driver-not-loaded]
    hosts: 25%
    stagger: 15s
    for: 10m
