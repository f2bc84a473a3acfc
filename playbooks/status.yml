---
- name: Show the fleet
  hosts: "{{ lookup('decaf.gpu.play_hosts') }}"
  strategy: "{{ lookup('decaf.gpu.linear_strategy') }}"
  gather_facts: false
  tasks:
    - name: Check the variables
      tags: [always]
      decaf.gpu.variables:
        playbook: status
      run_once: true  # noqa: run-once[task]

    - name: Ask each node
      decaf.gpu.node_info:
        root: "{{ decaf_root | default('/') }}"
      register: decaf_node
      ignore_unreachable: true

    - name: Print the table
      ansible.builtin.debug:
        msg: "{{ answers | decaf.gpu.host_results(ansible_play_hosts_all, ansible_play_hosts) | decaf.gpu.fleet_table }}"
      run_once: true  # noqa: run-once[task]
      vars:
        answers: "{{ ansible_play_hosts | map('extract', hostvars, 'decaf_node') }}"
