---
- name: Remove the hosts
  ansible.builtin.import_playbook: decaf.gpu.lab_destroy
