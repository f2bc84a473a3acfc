version: 1
name: fabric-refused
description: The fabric state is Completed, with the status Insufficient Resources.
needs: [fabric_state]
cure: gpu-reset
readings:
  fabric.status: insufficient_resources
