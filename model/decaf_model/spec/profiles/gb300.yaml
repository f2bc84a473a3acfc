extends: gb200
device_defaults:
  name: NVIDIA GB300
  compute_capability: {major: 10, minor: 3}
  board_part_number: 900-2G548-0081-000
  gpu_part_number: 31C2-893-A1
  vbios_version: 97.10.4A.00.1A
  inforom: {image_version: G548.0301.00.03, bbx_flush_duration_us: 69751}
  pci: {device_id: 0x31C210DE, subsystem_id: 0x21F110DE}
  pcie: {max_link_gen: 6, current_link_gen: 6, host_max_link_gen: 4}
  memory: {total_bytes: 298013687808, reserved_bytes: 992739328}
  bar1_memory: {total_bytes: 549755813888, used_bytes: 0}
  power:
    current_draw_mw: 180290
    memory_draw_mw: 35700
    module:
      draw_mw: 487680
      min_limit_mw: 500000
      max_limit_mw: &module 2900000
      default_limit_mw: *module
      enforced_limit_mw: *module
    max_limit_mw: &limit 1400000
    default_limit_mw: *limit
    enforced_limit_mw: *limit
  thermal:
    temperature_gpu_c: 38
    temperature_memory_c: 38
  clocks:
    graphics_max: 2070
    graphics_app: 2070
    graphics_app_default: 2070
    sm_max: 2070
    video_max: 1912
  supported_clocks:
    memory_clocks:
      - {freq_mhz: 3996, graphics_range: {min: 120, max: 2070, step: 7.5}}
  remapped_rows: {availability_histogram: {max: 5952}}
  virtualization: {mode: none}
  fabric: {clique_id: 32766}
  platform: {slot_number: 25, tray_index: 15}
devices:
  - {index: 0, pci: {bus_id: "0008:06:00.0"}}
  - {index: 1, pci: {bus_id: "0009:06:00.0"}}
  - {index: 2, pci: {bus_id: "0018:06:00.0"}}
  - {index: 3, pci: {bus_id: "0019:06:00.0"}}
infiniband:  # A ConnectX-8 for each GPU.
  {hca_type: MT4131, rate_gbps: 800, fw_version: 40.44.1036, board_id: MT_0000001167}
