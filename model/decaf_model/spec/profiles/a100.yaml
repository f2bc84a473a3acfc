extends: _base.yaml
system: {driver_version: "570.148.08", cuda_version: "12.8"}
device_defaults:
  name: NVIDIA A100-SXM4-40GB
  architecture: ampere
  compute_capability: {major: 8, minor: 0}
  num_gpu_cores: 6912
  board_part_number: 692-2G506-0200-003
  gpu_part_number: 20B0-884-A1
  vbios_version: 92.00.45.00.03
  inforom: {image_version: G506.0200.00.04, oem_object: "2.0", ecc_object: "6.16"}
  pci: {device_id: 0x20B010DE, subsystem_id: 0x134F10DE}
  pcie: {max_link_gen: 4, current_link_gen: 4}
  memory: {total_bytes: 42949672960, reserved_bytes: 542900224, memory_bus_width: 5120}
  bar1_memory: {total_bytes: 68719476736, used_bytes: 1048576}
  power:
    current_draw_mw: 49680
    average_draw_mw: N/A
    min_limit_mw: 100000
    max_limit_mw: &limit 400000
    default_limit_mw: *limit
    enforced_limit_mw: *limit
  thermal:
    temperature_gpu_c: 33
    temperature_memory_c: 34
    max_operating_c: 85
    slowdown_threshold_c: 89
    shutdown_threshold_c: 92
    max_memory_c: 95
  clocks:
    graphics_current: 210
    graphics_max: 1410
    graphics_app: 1095
    graphics_app_default: 1095
    sm_current: 210
    sm_max: 1410
    memory_current: 1215
    memory_max: 1215
    memory_app: 1215
    memory_app_default: 1215
    video_current: 585
    video_max: 1290
  supported_clocks:
    memory_clocks:
      - {freq_mhz: 1215, graphics_range: {min: 210, max: 1410, step: 15}}
  remapped_rows: {availability_histogram: {max: 640}}
  mig: {mode_current: disabled, mode_pending: disabled, max_gpu_instances: 7}
nvlink:
  version: 3
  links_per_gpu: 12
  bandwidth_per_link_mbps: 25000
  switches:
    - bdf: "0000:E0:00.0"
    - bdf: "0000:E1:00.0"
    - bdf: "0000:E2:00.0"
    - bdf: "0000:E3:00.0"
    - bdf: "0000:E4:00.0"
    - bdf: "0000:E5:00.0"
infiniband:  # A ConnectX-6 for each GPU.
  {enabled: true, hca_type: MT4123, rate_gbps: 200, fw_version: 20.39.2048, board_id: MT_0000000223}
