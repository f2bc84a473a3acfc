extends: _base.yaml
system: {driver_version: "595.91.07", cuda_version: "13.2"}
device_defaults:
  name: Tesla T4
  architecture: turing
  compute_capability: {major: 7, minor: 5}
  num_gpu_cores: 2560
  board_part_number: 900-2G183-A800-001
  gpu_part_number: 1EB8-895-A1
  vbios_version: 90.04.96.00.02
  inforom: {image_version: G183.0200.00.02, oem_object: "1.1", ecc_object: "5.0"}
  pci: {device_id: 0x1EB810DE, subsystem_id: 0x12A210DE}
  pcie: {max_link_gen: 3, current_link_gen: 3}
  memory: {total_bytes: 16106127360, reserved_bytes: 469499904, memory_bus_width: 256}
  bar1_memory: {total_bytes: 268435456, used_bytes: 2097152}
  power:
    current_draw_mw: 33510
    average_draw_mw: N/A
    min_limit_mw: 60000
    max_limit_mw: &limit 70000
    default_limit_mw: *limit
    enforced_limit_mw: *limit
  thermal:
    temperature_gpu_c: 33
    max_operating_c: 85
    slowdown_threshold_c: 93
    shutdown_threshold_c: 96
  clocks:
    graphics_current: 1590
    graphics_max: 1590
    graphics_app: 585
    graphics_app_default: 585
    sm_current: 1590
    sm_max: 1590
    memory_current: 5001
    memory_max: 5001
    memory_app: 5001
    memory_app_default: 5001
    video_current: 1470
    video_max: 1470
  supported_clocks:
    memory_clocks:
      - {freq_mhz: 5001, graphics_range: {min: 300, max: 1590, step: 15}}
      - {freq_mhz: 405, graphics_range: {min: 300, max: 645, step: 15}}
  retired_pages: {pending_retirement: false}
