extends: l40s
system: {driver_version: "590.48.01", cuda_version: "13.1"}
device_defaults:
  name: NVIDIA L4
  num_gpu_cores: 7424
  board_part_number: 900-2G193-6310-001
  gpu_part_number: 27B8-895-A1
  vbios_version: 95.04.29.00.07
  inforom: {image_version: G193.0202.00.01}
  pci: {device_id: 0x27B810DE, subsystem_id: 0x16EE10DE}
  pcie: {max_link_gen: 3, device_max_link_gen: 4, current_link_gen: 3}
  memory: {total_bytes: 24152899584, reserved_bytes: 491520000, memory_bus_width: 192}
  bar1_memory: {total_bytes: 34359738368, used_bytes: 1048576}
  power:
    current_draw_mw: 13800
    min_limit_mw: 40000
    max_limit_mw: &limit 72000
    default_limit_mw: *limit
    enforced_limit_mw: *limit
  thermal: {temperature_gpu_c: 46, max_operating_c: 83, slowdown_threshold_c: 85, shutdown_threshold_c: 88}
  clocks:
    {graphics_current: 210, graphics_max: 2040, graphics_app: 2040, graphics_app_default: 2040,
     memory_current: 6251, memory_max: 6251, memory_app: 6251, memory_app_default: 6251,
     sm_current: 210, sm_max: 2040, video_current: 765, video_max: 1770}
  supported_clocks:
    memory_clocks:
      - {freq_mhz: 6251, graphics_range: {min: 210, max: 2040, step: 15}}
      - {freq_mhz: 405, graphics_range: {min: 210, max: 645, step: 15}}
  remapped_rows: {availability_histogram: {max: 96}}
  ecc: {unrepairable_memory: N/A}
