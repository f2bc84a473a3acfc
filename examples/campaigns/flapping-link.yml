---
# One NVLink of one GPU goes down for 5 s, every 20 s, for five minutes.
version: 1
seed: 1
steps:
  - fault: nvlink-down
    for: 5s
    every: 20s
    repeat: 15
