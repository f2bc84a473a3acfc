---
- name: Check the host
  ansible.builtin.import_tasks: preflight.yml

- name: Install or remove the programs
  ansible.builtin.import_tasks: install.yml
