extends: t4
system: {driver_version: "580.126.09", cuda_version: "13.0"}
device_defaults:
  name: Tesla V100-SXM2-32GB
  brand: tesla
  architecture: volta
  compute_capability: {major: 7, minor: 0}
  num_gpu_cores: 5120
  board_part_number: 900-2G503-0010-000
  gpu_part_number: 1DB5-896-A1
  vbios_version: 88.00.8F.00.0F
  inforom: {image_version: G503.0203.00.04}
  addressing_mode: null
  gsp_firmware: null
  pci: {device_id: 0x1DB510DE, subsystem_id: 0x124910DE}
  memory: {total_bytes: 34359738368, reserved_bytes: 287047680, memory_bus_width: 4096}
  bar1_memory: {total_bytes: 34359738368}
  power:
    current_draw_mw: 41740
    min_limit_mw: 150000
    max_limit_mw: &limit 300000
    default_limit_mw: *limit
    enforced_limit_mw: *limit
  thermal:
    {temperature_gpu_c: 28, temperature_memory_c: 25, max_operating_c: 83, max_memory_c: 85,
     slowdown_threshold_c: 87, shutdown_threshold_c: 90}
  clocks:
    {graphics_current: 135, graphics_max: 1530, graphics_app: 1290, graphics_app_default: 1290,
     memory_current: 877, memory_max: 877, memory_app: 877, memory_app_default: 877,
     sm_current: 135, sm_max: 1530, video_current: 555, video_max: 1372}
  supported_clocks:
    memory_clocks:
      - {freq_mhz: 877, graphics_range: {min: 135, max: 1530, step: 7.5}}
  utilization: {jpeg: N/A, ofa: N/A}
  ecc:
    errors:
      volatile: &counts {single_bit: {texture_memory: N/A}, double_bit: {texture_memory: N/A}}
      aggregate: *counts
devices:
  - {index: 0, pci: {bus_id: "0000:00:16.0"}, platform: {module_id: 4}}
  - {index: 1, pci: {bus_id: "0000:00:17.0"}, platform: {module_id: 3}}
  - {index: 2, pci: {bus_id: "0000:00:18.0"}, platform: {module_id: 3}}
  - {index: 3, pci: {bus_id: "0000:00:19.0"}, platform: {module_id: 4}}
  - {index: 4, pci: {bus_id: "0000:00:1A.0"}, platform: {module_id: 4}}
  - {index: 5, pci: {bus_id: "0000:00:1B.0"}, platform: {module_id: 3}}
  - {index: 6, pci: {bus_id: "0000:00:1C.0"}, platform: {module_id: 3}}
  - {index: 7, pci: {bus_id: "0000:00:1D.0"}, platform: {module_id: 4}}
nvlink:  # The cube mesh of a DGX-1, which has no switches.
  version: 2
  links_per_gpu: 6
  bandwidth_per_link_mbps: 25781
  device_links:
    - {index: 0, peers: [1, 2, 3, 3, 4, 4]}
    - {index: 1, peers: [0, 2, 2, 3, 5, 5]}
    - {index: 2, peers: [0, 1, 1, 3, 3, 6]}
    - {index: 3, peers: [0, 0, 1, 2, 2, 7]}
    - {index: 4, peers: [0, 0, 5, 6, 7, 7]}
    - {index: 5, peers: [1, 1, 4, 6, 6, 7]}
    - {index: 6, peers: [2, 4, 5, 5, 7, 7]}
    - {index: 7, peers: [3, 4, 4, 5, 6, 6]}
