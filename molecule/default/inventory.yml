---
all:
  vars:
    ansible_ssh_common_args: -F /var/lib/decaf-lab/default/ssh_config
    ansible_control_path_dir: /var/lib/decaf-lab/default
    node_agent_feature_gates: {IMEXDownload: false}
  hosts:
    gpu-1:
      node_agent_profile: h100
    gpu-2:
      node_agent_profile: t4
      node_agent_gpu_count: 2
      node_agent_driver_version: "535.10"
    gpu-3:
      node_agent_profile: gb200
      node_agent_profile_overlay:
        device_defaults:
          dynamic_metrics:
            temperature: {base_c: 50, variance_c: 3}
