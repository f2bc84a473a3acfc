---
- name: Stop the lab
  hosts: localhost
  gather_facts: false
  tasks:
    - name: Stop the hosts
      ansible.builtin.import_tasks: tasks/lab.yml
      vars:
        lab_action: down
