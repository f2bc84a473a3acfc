---
- name: Remove Decaf from hosts
  hosts: "{{ lookup('decaf.gpu.play_hosts') }}"
  strategy: "{{ lookup('decaf.gpu.linear_strategy') }}"
  gather_facts: false
  become: true
  tasks:
    - name: Check the variables
      tags: [always]
      decaf.gpu.variables:
        playbook: uninstall
      run_once: true  # noqa: run-once[task]

    - name: Remove the schedulers' parts
      decaf.gpu.scheduler_part:
        root: "{{ decaf_root | default('/') }}"
        name: all
        state: absent

    - name: Remove the agent
      ansible.builtin.import_role:
        name: decaf.gpu.node_agent
      vars:
        node_agent_state: absent

    - name: Remove the toolkit
      ansible.builtin.import_role:
        name: decaf.gpu.containerd_nvidia
        tasks_from: files
      vars:
        containerd_nvidia_state: absent

    - name: Remove the IMEX archive
      ansible.builtin.import_role:
        name: decaf.gpu.imex
        tasks_from: files
      vars:
        imex_state: absent

    - name: Remove the library and the commands
      ansible.builtin.import_role:
        name: decaf.gpu.nvml_mock
      vars:
        nvml_mock_state: absent
