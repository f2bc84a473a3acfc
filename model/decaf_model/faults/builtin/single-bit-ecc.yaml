version: 1
name: single-bit-ecc
description: Corrected DRAM counts rise by 1,000.
needs: [ecc]
cure: none
xids:
  - code: 92
    text: >-
      Disabling ECC single-bit error interrupts in framebuffer at logical partition 0,
      due to high error rate
events: [single_bit_ecc_storm]
counters:
  ecc.errors.volatile.single_bit.device_memory: 1000
  ecc.errors.aggregate.single_bit.device_memory: 1000
