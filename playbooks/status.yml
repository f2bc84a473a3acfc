---
- name: Show the fleet
  hosts: "{{ decaf_hosts | default('all') }}"
  gather_facts: false
  tasks:
    - name: Check the variables
      decaf.gpu.variables:
      run_once: true  # noqa: run-once[task]

    - name: Ask each node
      decaf.gpu.node_info:
        root: "{{ decaf_root | default('/') }}"
      register: decaf_node
      ignore_unreachable: true

    - name: Print the table
      ansible.builtin.debug:
        msg: "{{ dict(ansible_play_hosts | zip(answers)) | decaf.gpu.fleet_table }}"
      run_once: true  # noqa: run-once[task]
      vars:
        answers: "{{ ansible_play_hosts | map('extract', hostvars, 'decaf_node') }}"
