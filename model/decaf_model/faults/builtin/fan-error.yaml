version: 1
name: fan-error
description: The fan speed gives UNKNOWN, which nvidia-smi shows as ERR!.
needs: [fan]
cure: replacement
errors:
  fan_unreadable: true
