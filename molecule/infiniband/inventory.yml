---
all:
  vars:
    ansible_ssh_common_args: -F /var/lib/decaf-lab/infiniband/ssh_config
    ansible_control_path_dir: /var/lib/decaf-lab/infiniband
    ansible_python_interpreter: /usr/bin/python3
    node_agent_feature_gates: {IMEXDownload: false}
    node_agent_gpu_count: 2
    node_agent_ib_mode: full
    node_agent_ib_address: 10.77.0.{{ inventory_hostname[4:] }}
    node_agent_ib_secret: only-for-this-lab-0123456789
  hosts:
    gpu-1:
    gpu-2:
    gpu-3: {node_agent_profile: gb300}
