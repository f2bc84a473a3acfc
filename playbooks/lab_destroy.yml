---
# For Molecule's `destroy` step. docs/guides/own-role.md has the variables.
- name: Remove a lab
  hosts: "{{ lookup('decaf.gpu.play_hosts', 'localhost') }}"
  gather_facts: false
  vars_files: [vars/lab.yml]
  tasks:
    - name: Check the variables
      tags: [always]
      decaf.gpu.variables:
        playbook: lab_destroy

    - name: Stop the hosts
      ansible.builtin.command:
        argv: "{{ decaf_lab_command + ['down', decaf_lab_own_name] }}"
      register: decaf_lab_done
      changed_when: decaf_lab_done.stdout == 'changed'

    - name: Take them out of Molecule's inventory
      ansible.builtin.file:
        path: "{{ decaf_lab_inventory }}"
        state: absent
