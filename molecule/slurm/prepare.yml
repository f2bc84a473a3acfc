---
- name: Give the host its scheduler
  hosts: all
  gather_facts: false
  become: true
  tasks:
    - name: Start it
      ansible.builtin.import_tasks: ../shared/tasks/script.yml
      vars:
        verify_script: setup.sh

- name: Take the snapshot
  ansible.builtin.import_playbook: ../shared/prepare.yml
