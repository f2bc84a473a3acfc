extends: l4
device_defaults:
  name: NVIDIA A10G
  architecture: ampere
  compute_capability: {major: 8, minor: 6}
  num_gpu_cores: 10240
  board_part_number: 900-2G133-A840-100
  gpu_part_number: 2237-892-A1
  vbios_version: 94.02.91.00.07
  inforom: {image_version: G133.0210.00.04, oem_object: "2.0"}
  pci: {device_id: 0x223710DE, subsystem_id: 0x152F10DE}
  pcie: {max_link_gen: 4, current_link_gen: 4}
  memory: {total_bytes: 24146608128, reserved_bytes: 460062720, memory_bus_width: 384}
  power:
    current_draw_mw: 11290
    min_limit_mw: 100000
    max_limit_mw: &limit 300000
    default_limit_mw: *limit
    enforced_limit_mw: *limit
  thermal: {temperature_gpu_c: 26, max_operating_c: 88, slowdown_threshold_c: 95, shutdown_threshold_c: 98}
  fan: {count: 1, speed_percent: 0}
  clocks:
    {graphics_max: 1710, graphics_app: 1710, graphics_app_default: 1710, sm_max: 1710,
     video_current: 555, video_max: 1500}
  supported_clocks:
    memory_clocks:
      - {freq_mhz: 6251, graphics_range: {min: 210, max: 1710, step: 15}}
      - {freq_mhz: 405, graphics_range: {min: 210, max: 420, step: 15}}
  remapped_rows: {availability_histogram: {max: 192}}
