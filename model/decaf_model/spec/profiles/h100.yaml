extends: _base.yaml
system: {driver_version: "580.105.08", cuda_version: "13.0"}
device_defaults:
  name: NVIDIA H100 80GB HBM3
  architecture: hopper
  compute_capability: {major: 9, minor: 0}
  num_gpu_cores: 16896
  board_part_number: 692-2G520-0200-000
  gpu_part_number: 2330-885-A1
  vbios_version: 96.00.99.00.01
  inforom: {image_version: G520.0200.00.05, oem_object: "2.1", ecc_object: "7.16", bbx_flush_duration_us: 93088}
  pci: {device_id: 0x233010DE, subsystem_id: 0x16C110DE}
  pcie: {max_link_gen: 5, current_link_gen: 5}
  memory: {total_bytes: 85520809984, reserved_bytes: 503054336, memory_bus_width: 5120}
  bar1_memory: {total_bytes: 137438953472, used_bytes: 1048576}
  power:
    current_draw_mw: 68920
    min_limit_mw: 200000
    memory_draw_mw: 32980
    edpp_multiplier_percent: 100
    max_limit_mw: &limit 700000
    default_limit_mw: *limit
    enforced_limit_mw: *limit
  thermal:
    temperature_gpu_c: 29
    temperature_memory_c: 37
    max_operating_c: 87
    slowdown_threshold_c: 89
    shutdown_threshold_c: 95
    max_memory_c: 87
  clocks:
    graphics_current: 345
    graphics_max: 1980
    graphics_app: 1980
    graphics_app_default: 1980
    sm_current: 345
    sm_max: 1980
    memory_current: 2619
    memory_max: 2619
    memory_app: 2619
    memory_app_default: 2619
    video_current: 765
    video_max: 1545
  supported_clocks:
    memory_clocks:
      - {freq_mhz: 2619, graphics_range: {min: 345, max: 1980, step: 15}}
      - {freq_mhz: 1593, graphics_range: {min: 345, max: 1980, step: 15}}
  remapped_rows: {availability_histogram: {max: 2560}}
  mig: {mode_current: disabled, mode_pending: disabled, max_gpu_instances: 7}
  sparse_operation_mode: disabled
  fabric: {state: auto}
devices:
  - {index: 0, pci: {bus_id: "0000:53:00.0"}, platform: {module_id: 7}}
  - {index: 1, pci: {bus_id: "0000:64:00.0"}, platform: {module_id: 5}}
  - {index: 2, pci: {bus_id: "0000:75:00.0"}, platform: {module_id: 6}}
  - {index: 3, pci: {bus_id: "0000:86:00.0"}, platform: {module_id: 8}, board_part_number: 965-2G520-A800-000}
  - {index: 4, pci: {bus_id: "0000:97:00.0"}, platform: {module_id: 1}}
  - {index: 5, pci: {bus_id: "0000:A8:00.0"}, platform: {module_id: 3}}
  - {index: 6, pci: {bus_id: "0000:B9:00.0"}, platform: {module_id: 4}}
  - {index: 7, pci: {bus_id: "0000:CA:00.0"}, platform: {module_id: 2}}
nvlink:
  version: 4
  links_per_gpu: 18
  bandwidth_per_link_mbps: 26562
  switches:
    - bdf: "0000:E0:00.0"
    - bdf: "0000:E1:00.0"
    - bdf: "0000:E2:00.0"
    - bdf: "0000:E3:00.0"
infiniband: {enabled: true, hca_type: MT4129, rate_gbps: 400}  # A ConnectX-7 for each GPU.
