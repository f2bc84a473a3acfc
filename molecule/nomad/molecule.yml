---
# A real Nomad, with the device plugin.
scenario:
  name: nomad
ansible:
  playbooks:
    prepare: prepare.yml
