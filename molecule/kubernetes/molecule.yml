---
# A real API server and kubelet, with the HAMi plugin and the health reporter.
scenario:
  name: kubernetes
ansible:
  playbooks:
    prepare: prepare.yml
