extends: _blackwell.yaml
system: {driver_version: "580.105.08"}
device_defaults:
  name: NVIDIA B200
  num_gpu_cores: 18944
  board_part_number: 692-2G525-0220-500
  gpu_part_number: 2901-886-A1
  vbios_version: 97.00.FA.00.09
  inforom: {image_version: G525.0220.00.03}
  pci: {device_id: 0x290110DE, subsystem_id: 0x199910DE}
  memory: {total_bytes: 192265846784, reserved_bytes: 763101184, memory_bus_width: 7680}
  bar1_memory: {total_bytes: 274877906944, used_bytes: 1048576}
  power:
    current_draw_mw: 195790
    memory_draw_mw: 22330
    max_limit_mw: &limit 1000000
    default_limit_mw: *limit
    enforced_limit_mw: *limit
  thermal:
    temperature_gpu_c: 39
    temperature_memory_c: 39
    max_operating_c: 88
    slowdown_threshold_c: 91
    shutdown_threshold_c: 93
    max_memory_c: 88
  clocks:
    graphics_max: 1965
    graphics_app: 1965
    graphics_app_default: 1965
    sm_max: 1965
    video_max: 1965
  supported_clocks:
    memory_clocks:
      - {freq_mhz: 3996, graphics_range: {min: 120, max: 1965, step: 7.5}}
      - {freq_mhz: 3402, graphics_range: {min: 120, max: 1965, step: 7.5}}
  remapped_rows: {availability_histogram: {max: 3840}}
  addressing_mode: none
  platform: {slot_number: 255, tray_index: 255}
  pcie: {atomics_outbound: 0x3F}
devices:
  - {index: 0, pci: {bus_id: "0000:8F:00.0"}, platform: {module_id: 6}}
  - {index: 1, pci: {bus_id: "0000:90:00.0"}, platform: {module_id: 8}}
  - {index: 2, pci: {bus_id: "0000:96:00.0"}, platform: {module_id: 7}}
  - {index: 3, pci: {bus_id: "0000:97:00.0"}, platform: {module_id: 5}}
  - {index: 4, pci: {bus_id: "0000:C4:00.0"}, platform: {module_id: 2}}
  - {index: 5, pci: {bus_id: "0000:C5:00.0"}, platform: {module_id: 4}}
  - {index: 6, pci: {bus_id: "0000:CB:00.0"}, platform: {module_id: 3}}
  - {index: 7, pci: {bus_id: "0000:CC:00.0"}, platform: {module_id: 1}}
