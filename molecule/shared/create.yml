---
- name: Start the lab
  hosts: localhost
  gather_facts: false
  tasks:
    - name: Start the hosts
      ansible.builtin.import_tasks: tasks/lab.yml
      vars:
        lab_action: up
