version: 1
name: row-remap-pending
description: A row waits for a reset to be remapped.
needs: [row_remapping]
cure: gpu-reset
survives_reload: true
xids:
  - code: 63
    text: "Row Remapper: New row (0x00000001a2b3c000) marked for remapping, reset gpu to activate."
events: [dram_retirement]
readings:
  remapped_rows.pending: true
counters:
  remapped_rows.uncorrectable: 1
  remapped_rows.availability_histogram.max: -1
  remapped_rows.availability_histogram.high: 1
