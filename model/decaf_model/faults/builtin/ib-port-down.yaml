version: 1
name: ib-port-down
description: The InfiniBand port beside the GPU is down.
affects: infiniband
needs: [infiniband]
cure: restart
errors:
  ib_port_down: true
