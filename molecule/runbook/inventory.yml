---
all:
  vars:
    ansible_ssh_common_args: -F /var/lib/decaf-lab/runbook/ssh_config
    ansible_control_path_dir: /var/lib/decaf-lab/runbook
    node_agent_feature_gates: {IMEXDownload: false}
    # A GPU for each fault, with the fan and the adapter that some need.
    node_agent_gpu_count: 31
    node_agent_ib_mode: sysfs
    node_agent_flags: {shutdown-timeout: 80s}
    node_agent_profile_overlay: {device_defaults: {fan: {count: 1, speed_percent: 30}}}
  hosts:
    gpu-1:
