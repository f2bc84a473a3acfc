---
- name: Turn hosts into GPU nodes
  hosts: "{{ decaf_hosts | default('all') }}"
  gather_facts: false
  become: true
  tasks:
    # First, so that a wrong profile stops a host before anything on it changes.
    - name: Render the agent's configuration
      ansible.builtin.import_role:
        name: decaf.gpu.node_agent
        tasks_from: render

    - name: Install the library and the commands
      ansible.builtin.import_role:
        name: decaf.gpu.nvml_mock

    - name: Run the agent
      ansible.builtin.import_role:
        name: decaf.gpu.node_agent
        tasks_from: service
