version: 1
name: inforom-corrupted
description: Its validation fails, so nvidia-smi warns and exits with 14.
needs: [inforom]
cure: replacement
readings:
  inforom.corrupted: true
