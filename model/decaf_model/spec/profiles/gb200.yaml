extends: _blackwell.yaml
system: {driver_version: "580.173.02", num_devices: 4}
device_defaults:
  name: NVIDIA GB200
  num_gpu_cores: 19456
  board_part_number: 900-2G548-A801-000
  gpu_part_number: 2941-892-A1
  vbios_version: 97.00.B9.00.69
  inforom: {image_version: G548.0201.00.06, bbx_flush_duration_us: 61655}
  addressing_mode: ats
  pcie: {device_max_link_gen: 6}
  pci: {device_id: 0x294110DE, subsystem_id: 0x204610DE}
  memory: {total_bytes: 198674743296, reserved_bytes: 777781248, memory_bus_width: 7936}
  bar1_memory: {total_bytes: 274877906944, used_bytes: 0}
  power:
    current_draw_mw: 165930
    memory_draw_mw: 30260
    module:
      draw_mw: 467680
      min_limit_mw: 500000
      max_limit_mw: &module 2500000
      default_limit_mw: *module
      enforced_limit_mw: *module
    max_limit_mw: &limit 1200000
    default_limit_mw: *limit
    enforced_limit_mw: *limit
  thermal:
    temperature_gpu_c: 27
    temperature_memory_c: 27
    max_operating_c: 87
    slowdown_threshold_c: 89
    shutdown_threshold_c: 92
    max_memory_c: 87
  clocks:
    graphics_max: 2062
    graphics_app: 2062
    graphics_app_default: 2062
    sm_max: 2062
    video_max: 1890
  supported_clocks:
    memory_clocks:
      - {freq_mhz: 3996, graphics_range: {min: 120, max: 2062, step: 7.5}}
  remapped_rows: {availability_histogram: {max: 3968}}
  fabric: {cluster_uuid: 00000001-0000-0000-0000-000000000001, clique_id: 2}
  platform: {chassis_serial_number: "1820000000001", slot_number: 14, tray_index: 4}
devices:
  - {index: 0, pci: {bus_id: "0000:29:00.0"}, platform: {module_id: 2}}
  - {index: 1, pci: {bus_id: "0000:3F:00.0"}, platform: {module_id: 1}}
  - {index: 2, pci: {bus_id: "0000:9C:00.0"}, platform: {module_id: 4}}
  - {index: 3, pci: {bus_id: "0000:B2:00.0"}, platform: {module_id: 3}}
nvlink: {c2c_enabled: true}
