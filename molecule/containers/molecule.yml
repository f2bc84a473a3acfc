---
# GPUs in containers: containerd 1.7 and 2.x, a host with no config file, and podman.
scenario:
  name: containers
ansible:
  playbooks:
    prepare: prepare.yml
