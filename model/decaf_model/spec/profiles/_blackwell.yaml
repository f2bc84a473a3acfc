extends: _base.yaml
system: {cuda_version: "13.0"}
device_defaults:
  architecture: blackwell
  compute_capability: {major: 10, minor: 0}
  inforom: {oem_object: "2.1", ecc_object: "7.16"}
  pcie: {max_link_gen: 5, current_link_gen: 5, atomics_inbound: 0x3F}
  power: {min_limit_mw: 200000, smoothing: disabled}
  power_smoothing: {preset_profiles: 5}
  clocks:
    graphics_current: 120
    sm_current: 120
    video_current: 600
    memory_current: 3996
    memory_max: 3996
    memory_app: 3996
    memory_app_default: 3996
  mig: {mode_current: disabled, mode_pending: disabled, max_gpu_instances: 7}
  fabric: {state: auto}
  platform: {host_id: 1, peer_type: switch_connected}
nvlink:
  version: 5
  links_per_gpu: 18
  bandwidth_per_link_mbps: 53125
  switches: [{bdf: "0000:E0:00.0"}, {bdf: "0000:E1:00.0"}]
infiniband: {enabled: true, hca_type: MT4129, rate_gbps: 400}  # A ConnectX-7 for each GPU.
