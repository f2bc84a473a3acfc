---
# A real API server and kubelet, with the HAMi plugin and the health reporter, and then NVIDIA's own stack.
scenario:
  name: kubernetes
ansible:
  playbooks:
    prepare: prepare.yml
