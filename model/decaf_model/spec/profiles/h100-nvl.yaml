extends: h100
system: {driver_version: "595.71.05", cuda_version: "13.2"}
device_defaults:
  name: NVIDIA H100 NVL
  board_part_number: 900-21010-0920-001
  gpu_part_number: 2321-886-A1
  vbios_version: 96.00.9F.00.04
  inforom: {image_version: 1010.0210.00.02, bbx_flush_duration_us: null}
  pci: {device_id: 0x232110DE, subsystem_id: 0x183910DE}
  pcie: {atomics_outbound: 0x3F}
  memory: {total_bytes: 100485038080, reserved_bytes: 533463040, memory_bus_width: 6144}
  bar1_memory: {used_bytes: 0}
  power:
    current_draw_mw: 61910
    memory_draw_mw: null
    default_limit_mw: 310000
    max_limit_mw: 400000
    enforced_limit_mw: 400000
  thermal:
    temperature_gpu_c: 34
    temperature_memory_c: 42
    max_operating_c: 88
    slowdown_threshold_c: 90
    shutdown_threshold_c: 96
    max_memory_c: 88
  clocks: {graphics_max: 1785, graphics_app: 1785, graphics_app_default: 1785, sm_max: 1785, video_max: 1410}
  supported_clocks:
    memory_clocks:
      - {freq_mhz: 2619, graphics_range: {min: 345, max: 1785, step: 15}}
      - {freq_mhz: 1593, graphics_range: {min: 345, max: 1785, step: 15}}
  remapped_rows: {availability_histogram: {max: 3072}}
  fabric: null
devices:
  - {index: 0}
  - {index: 1}
  - {index: 2}
  - {index: 3}
  - {index: 4}
  - {index: 5}
  - {index: 6}
  - {index: 7}
nvlink:  # PCIe cards, bridged in pairs at 600 GB/s.
  links_per_gpu: 12
  switches: null
  device_links:
    - {index: 0, peers: [1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1]}
    - {index: 1, peers: [0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0]}
    - {index: 2, peers: [3, 3, 3, 3, 3, 3, 3, 3, 3, 3, 3, 3]}
    - {index: 3, peers: [2, 2, 2, 2, 2, 2, 2, 2, 2, 2, 2, 2]}
    - {index: 4, peers: [5, 5, 5, 5, 5, 5, 5, 5, 5, 5, 5, 5]}
    - {index: 5, peers: [4, 4, 4, 4, 4, 4, 4, 4, 4, 4, 4, 4]}
    - {index: 6, peers: [7, 7, 7, 7, 7, 7, 7, 7, 7, 7, 7, 7]}
    - {index: 7, peers: [6, 6, 6, 6, 6, 6, 6, 6, 6, 6, 6, 6]}
infiniband: null
