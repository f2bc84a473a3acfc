---
# One rack's cooling fails. Its hosts heat up within half a minute, and recover five minutes later.
# A rack here is an NVLink clique. For inventory groups, list them and say `same: group`.
version: 1
seed: 1
steps:
  - fault: overheat
    same: clique
    hosts: all
    gpus: all
    spread: 30s
    for: 5m
