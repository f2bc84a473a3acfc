---
- name: Check the profile and the settings, on the controller
  tags: [node_agent]
  decaf.gpu.agent_config:
    root: "{{ node_agent_root }}"
    profile: "{{ node_agent_profile }}"
    gpu_count: "{{ node_agent_gpu_count }}"
    driver_version: "{{ node_agent_driver_version }}"
    staged_driver_version: "{{ node_agent_staged_driver_version }}"
    overlay: "{{ node_agent_profile_overlay }}"
    ignore_unknown_keys: "{{ node_agent_ignore_unknown_keys }}"
    node_name: "{{ node_agent_node_name }}"
    flags: "{{ node_agent_named_flags | combine(node_agent_flags) }}"
    topology: "{{ node_agent_topology }}"
    fault_definitions: "{{ node_agent_fault_definitions }}"
    unit: "{{ lookup('ansible.builtin.template', 'node-agent.service.j2') }}"
  register: node_agent_rendered
  when: node_agent_state == 'present'

- name: Build the topology, once for the fleet
  tags: [node_agent]
  decaf.gpu.topology:
  register: node_agent_placed
  run_once: true  # noqa: run-once[task]
