extends: l4
device_defaults:
  name: NVIDIA RTX PRO 6000 Blackwell Server Edition
  architecture: blackwell
  compute_capability: {major: 12, minor: 0}
  num_gpu_cores: 24064
  board_part_number: 900-2G153-A800-000
  gpu_part_number: 2BB5-895-A1
  vbios_version: 98.02.9E.00.03
  inforom: {image_version: G153.0210.00.02, ecc_object: "7.16"}
  pci: {device_id: 0x2BB510DE, subsystem_id: 0x204E10DE}
  pcie: {max_link_gen: 5, device_max_link_gen: 5, current_link_gen: 5, atomics_inbound: 0x3F}
  platform: {slot_number: 0, tray_index: 0, host_id: 1, peer_type: direct_connected, module_id: 1}
  memory: {total_bytes: 102641958912, reserved_bytes: 665583616, memory_bus_width: 512}
  bar1_memory: {total_bytes: 137438953472}
  power:
    current_draw_mw: 29130
    min_limit_mw: 300000
    max_limit_mw: &limit 600000
    default_limit_mw: *limit
    enforced_limit_mw: *limit
  thermal: {temperature_gpu_c: 21, max_operating_c: 85, slowdown_threshold_c: 87, shutdown_threshold_c: 90}
  clocks:
    {graphics_current: 180, graphics_max: 2430, graphics_app: 2430, graphics_app_default: 2430,
     memory_current: 12481, memory_max: 12481, memory_app: 12481, memory_app_default: 12481,
     sm_current: 180, sm_max: 2430, video_current: 600, video_max: 2107}
  clocks_throttle_reasons: {gpu_idle: false}
  supported_clocks:
    memory_clocks:
      - {freq_mhz: 12481, graphics_range: {min: 180, max: 2430, step: 7.5}}
      - {freq_mhz: 405, graphics_range: {min: 180, max: 885, step: 7.5}}
  remapped_rows: {availability_histogram: {max: 512}}
  ecc: {unrepairable_memory: false}
  dram_encryption: {mode_current: disabled, mode_pending: disabled}
  mig: {mode_current: disabled, mode_pending: disabled, max_gpu_instances: 4}
