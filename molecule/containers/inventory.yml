---
all:
  vars:
    ansible_ssh_common_args: -F /var/lib/decaf-lab/containers/ssh_config
    ansible_control_path_dir: /var/lib/decaf-lab/containers
    node_agent_feature_gates: {IMEXDownload: false}
    decaf_containerd: true
    node_agent_gpu_count: 3
  children:
    configured:
      hosts:
        gpu-1: {config_version: 2}
        gpu-2: {config_version: 3, containerd_nvidia_nri_socket: /run/nri/lab.sock}
    bare:
      hosts:
        gpu-3:
