version: 1
name: row-remap-failure
description: A bank has no spare row left, and the failure flag is set.
needs: [row_remapping]
cure: replacement
xids:
  - code: 64
    text: "Row Remapper Error: (0x00000001a2b3c000) - All reserved rows for bank are remapped"
events: [dram_retirement_failure]
recovery_action: gpu_reset
readings:
  remapped_rows.failure_occurred: true
counters:
  remapped_rows.uncorrectable: 8
  remapped_rows.availability_histogram.max: -1
  remapped_rows.availability_histogram.none: 1
