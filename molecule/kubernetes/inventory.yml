---
all:
  vars:
    ansible_ssh_common_args: -F /var/lib/decaf-lab/kubernetes/ssh_config
    ansible_control_path_dir: /var/lib/decaf-lab/kubernetes
    ansible_python_interpreter: /usr/bin/python3
    node_agent_feature_gates: {IMEXDownload: false}
    decaf_containerd: true
    decaf_hami: true
    decaf_node_health: true
    node_agent_profile: a100
    node_agent_gpu_count: 1
    node_agent_follow_allocations: true
    node_agent_profile_overlay:
      device_defaults: {name: NVIDIA A100-SXM4-80GB, memory: {total_bytes: 85899345920}}
    node_health_kubeconfig: /etc/kubernetes/kubelet.conf
    node_health_report_interval: 1
    hami_mock_cards:
      Ascend910B4:
        - {id: MOCK-0, count: 4, devmem: 32768, devcore: 20}
        - {id: MOCK-1, count: 4, devmem: 32768, devcore: 20}
      hygon:
        - {id: DCU-MOCK-0, count: 2, devmem: 16384, devcore: 100, type: Z100L}
        - {id: DCU-MOCK-1, count: 2, devmem: 16384, devcore: 100, type: Z100L, numa: 1}
  hosts:
    gpu-1:
