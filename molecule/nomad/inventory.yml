---
all:
  vars:
    ansible_ssh_common_args: -F /var/lib/decaf-lab/nomad/ssh_config
    ansible_control_path_dir: /var/lib/decaf-lab/nomad
    ansible_python_interpreter: /usr/bin/python3
    node_agent_feature_gates: {IMEXDownload: false}
    node_agent_gpu_count: 4
    node_agent_profile_overlay:
      devices: [{index: 3, uuid: GPU-ignored}]
    node_agent_follow_allocations: true
    decaf_nomad: true
    nomad_gpu_ignored_gpu_ids: [GPU-ignored]
  hosts:
    gpu-1:
