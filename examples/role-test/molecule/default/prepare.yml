---
- name: Give them GPUs
  ansible.builtin.import_playbook: decaf.gpu.lab_prepare
  vars:
    node_agent_profile: a100
    node_agent_gpu_count: 4
