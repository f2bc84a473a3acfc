extends: h100
system: {driver_version: "590.48.01", cuda_version: "13.1"}
device_defaults:
  name: NVIDIA H200
  board_part_number: 692-2G520-0280-000
  gpu_part_number: 2335-895-A1
  vbios_version: 96.00.A5.00.03
  inforom: {image_version: G520.0280.02.02, bbx_flush_duration_us: null}
  pci: {device_id: 0x233510DE, subsystem_id: 0x18BE10DE}
  memory: {total_bytes: 150754820096, reserved_bytes: 643563520, memory_bus_width: 6144}
  bar1_memory: {total_bytes: 274877906944}
  power: {current_draw_mw: 76670, memory_draw_mw: 42460}
  thermal: {temperature_gpu_c: 30, temperature_memory_c: 28}
  clocks: {memory_current: 3201, memory_max: 3201, memory_app: 3201, memory_app_default: 3201}
  supported_clocks:
    memory_clocks:
      - {freq_mhz: 3201, graphics_range: {min: 345, max: 1980, step: 15}}
      - {freq_mhz: 2201, graphics_range: {min: 345, max: 1980, step: 15}}
  remapped_rows: {availability_histogram: {max: 3072}}
devices:
  - {index: 0, pci: {bus_id: "0000:8F:00.0"}, platform: {module_id: 2}}
  - {index: 1, pci: {bus_id: "0000:90:00.0"}, platform: {module_id: 4}}
  - {index: 2, pci: {bus_id: "0000:96:00.0"}, platform: {module_id: 3}}
  - {index: 3, pci: {bus_id: "0000:97:00.0"}, platform: {module_id: 1}, board_part_number: 692-2G520-0280-000}
  - {index: 4, pci: {bus_id: "0000:C4:00.0"}, platform: {module_id: 6}}
  - {index: 5, pci: {bus_id: "0000:C5:00.0"}, platform: {module_id: 8}}
  - {index: 6, pci: {bus_id: "0000:CB:00.0"}, platform: {module_id: 7}}
  - {index: 7, pci: {bus_id: "0000:CC:00.0"}, platform: {module_id: 5}}
