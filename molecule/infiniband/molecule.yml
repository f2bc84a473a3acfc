---
# Three hosts on one InfiniBand fabric: the real tools before, during and after a fault.
scenario:
  name: infiniband
