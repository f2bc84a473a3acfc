---
# A month of Llama 3's training fleet, 2,048 nodes, in ten minutes: about 220 faults, if these
# hosts have 8 GPUs each.
version: 1
seed: 1
rates:
  mix: llama3
  fleet: 2048
  period: 30d
  within: 10m
  for: 20s
