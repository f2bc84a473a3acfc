extends: _base.yaml
system: {driver_version: "595.91.07", cuda_version: "13.2"}
device_defaults:
  name: NVIDIA L40S
  architecture: ada
  compute_capability: {major: 8, minor: 9}
  num_gpu_cores: 18176
  board_part_number: 900-2G133-A880-000
  gpu_part_number: 26B9-896-A1
  vbios_version: 95.02.66.00.15
  inforom: {image_version: G133.0242.00.03, oem_object: "2.1", ecc_object: "6.16"}
  pci: {device_id: 0x26B910DE, subsystem_id: 0x185110DE}
  pcie: {max_link_gen: 4, current_link_gen: 4}
  memory: {total_bytes: 48305799168, reserved_bytes: 638320640, memory_bus_width: 384}
  bar1_memory: {total_bytes: 68719476736, used_bytes: 0}
  power:
    current_draw_mw: 66160
    min_limit_mw: 100000
    max_limit_mw: &limit 350000
    default_limit_mw: *limit
    enforced_limit_mw: *limit
  thermal:
    temperature_gpu_c: 29
    max_operating_c: 88
    slowdown_threshold_c: 90
    shutdown_threshold_c: 93
  clocks:
    graphics_current: 2040
    graphics_max: 2520
    graphics_app: 2520
    graphics_app_default: 2520
    sm_current: 2040
    sm_max: 2520
    memory_current: 9001
    memory_max: 9001
    memory_app: 9001
    memory_app_default: 9001
    video_current: 1725
    video_max: 1965
  supported_clocks:
    memory_clocks:
      - {freq_mhz: 9001, graphics_range: {min: 210, max: 2520, step: 15}}
      - {freq_mhz: 405, graphics_range: {min: 210, max: 405, step: 15}}
  remapped_rows: {availability_histogram: {max: 192}}
