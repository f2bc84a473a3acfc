version: 1
name: gsp-timeout
description: Each reading takes 6 s. From the third timeout on, it gives RESET_REQUIRED.
needs: [gsp_firmware]
cure: gpu-reset
kills: everyone
xids: &timeout
  - code: 119
    text: >-
      {caller}Timeout after 6s of waiting for RPC response from GPU{index} GSP!
      Expected function 76 (GSP_RM_CONTROL) sequence {sequence} (0x20800a4c 0x4).
errors:
  stall: 6s
stages:
  - after: 6s
    xids: *timeout
  - after: 12s
    xids: *timeout
    events: [gpu_unavailable]
    recovery_action: gpu_reset
    errors:
      stall: 0s
      reset_required: true
