---
# For rules.yml here and node-exporter's.
version: 1
deadline: 2m
expect:
  - {faults: [xid, sm-exception, mmu-fault, channel-stopped, contained-ecc], alerts: GpuXid}
  - {faults: [double-bit-ecc, uncontained-ecc], alerts: [GpuUncorrectableEcc, GpuXid]}
  - {faults: single-bit-ecc, alerts: GpuCorrectableEccStorm}
  - {faults: row-remap-pending, alerts: GpuRowRemapPending}
  - {faults: row-remap-failure, alerts: GpuRowRemapFailed}
  - {faults: sram-failure, alerts: GpuSramFailed}
  - {faults: [fallen-off-bus, missing-gpu, adapter-init-failed], alerts: [GpuUnreadable, GpuExporterDown]}
  - {faults: [nvlink-down, reset-required], alerts: [GpuNeedsRecovery, GpuXid]}
  - {faults: gsp-*, alerts: [GpuNeedsRecovery, GpuXid, GpuExporterDown]}
  - {faults: pcie-degraded, alerts: GpuPcieDegraded}
  - {faults: overheat, alerts: GpuTooHot}
  - {faults: power-brake, alerts: GpuPowerBrake}
  - {faults: power-reading-error, alerts: GpuPowerUnreadable}
  - {faults: fan-error, alerts: GpuFanUnreadable}
  - {faults: inforom-corrupted, alerts: GpuInforomCorrupted}
  - {faults: nvlink-degraded, alerts: GpuNvlinkErrors}
  - {faults: fabric-refused, alerts: GpuNotInFabric}
  - {faults: fabric-manager-down, alerts: [GpuNotInFabric, GpuServiceFailed]}
  - {faults: hang, alerts: [GpuExporterDown, GpuUnreadable]}
  - {faults: driver-not-loaded, alerts: [GpuServiceFailed, GpuExporterDown]}
  - {faults: ib-port-down, alerts: IbPortDown}
  - {faults: ib-link-flap, alerts: [IbLinkFlapping, IbPortDown]}
  - {faults: ib-rate-degraded, alerts: IbRateDegraded}
  - {faults: ib-errors, alerts: IbErrors}
# Only the kernel log shows these to an exporter that is already running.
ignore_faults: [nvswitch-sxid, version-mismatch]
gate:
  min_detected: 100%
  max_wrong_gpu: 0
  max_false_alarms: 0
  max_healthy_resets: 0
  max_regressions: 0
