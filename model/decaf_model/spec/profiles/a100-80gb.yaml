extends: a100
system: {driver_version: "590.48.01", cuda_version: "13.1"}
device_defaults:
  name: NVIDIA A100-SXM4-80GB
  board_part_number: 692-2G510-0210-002
  gpu_part_number: 20B2-895-A1
  vbios_version: 92.00.94.00.04
  inforom: {image_version: G510.0210.00.02}
  pci: {device_id: 0x20B210DE, subsystem_id: 0x146310DE}
  memory: {total_bytes: 85899345920, reserved_bytes: 805044224}
  bar1_memory: {total_bytes: 137438953472}
  power: {current_draw_mw: 68360}
  thermal: {temperature_gpu_c: 35, temperature_memory_c: 49}
  clocks: {memory_current: 1593, memory_max: 1593, memory_app: 1593, memory_app_default: 1593}
  supported_clocks:
    memory_clocks:
      - {freq_mhz: 1593, graphics_range: {min: 210, max: 1410, step: 15}}
  ecc: {unrepairable_memory: N/A}
