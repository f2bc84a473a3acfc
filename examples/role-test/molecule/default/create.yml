---
- name: Start the hosts
  ansible.builtin.import_playbook: decaf.gpu.lab_create
  vars:
    decaf_lab_hosts: 1
    decaf_lab_kind: "{{ lookup('ansible.builtin.env', 'LAB_KIND', default='container') }}"  # Or vm.
