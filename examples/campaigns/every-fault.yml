---
# Each fault that some host supports, once. A host has one at a time, so more hosts finish sooner.
version: 1
seed: 1
every_fault:
  for: 2m
  every: 3m
