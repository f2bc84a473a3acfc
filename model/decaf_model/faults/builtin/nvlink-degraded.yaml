version: 1
name: nvlink-degraded
description: One NVLink stays active, with 10 errors a second.
affects: nvlink
needs: [nvlink]
cure: gpu-reset
errors:
  nvlink_errors_per_second: 10
variants:
  - architectures: [blackwell]
    xids:
      - code: 145
        text: >-
          RLW_RXPIPE Nonfatal XC0 i0 Link {link_padded}
          (0x00000006 0x00000008 0x00000000 0x00000000 0x00000000 0x00000000)
