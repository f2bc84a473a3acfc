# What the built-in profiles share. Their figures come from `nvidia-smi -q -x` on real nodes;
# docs/profiles.md names the source and the few figures that it does not hold.
version: "1.0"
system: {num_devices: 8}
device_defaults:
  brand: nvidia
  persistence_mode: enabled
  compute_mode: default
  addressing_mode: hmm
  performance_state: P0
  display: {mode: enabled, active: disabled}
  accounting: {mode: disabled, buffer_size: 4000}
  virtualization: {mode: passthrough}
  gsp_firmware: {mode: enabled}
  pcie: {max_link_width: 16, current_link_width: 16}
  fan: {count: 0}
  clocks_throttle_reasons: {gpu_idle: true}
  utilization: {gpu: 0, memory: 0}
  encoder_stats: {session_count: 0}
  fbc_stats: {session_count: 0}
  ecc: {mode_current: enabled, mode_pending: enabled, default_mode: enabled}
