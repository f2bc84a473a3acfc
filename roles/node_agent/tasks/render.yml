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
  register: node_agent_rendered
  when: node_agent_state == 'present'

- name: Build the topology, once for the fleet
  tags: [node_agent]
  decaf.gpu.topology:
  register: node_agent_placed
  run_once: true  # noqa: run-once[task]

- name: Read the topology that this host is given instead
  tags: [node_agent]
  decaf.gpu.topology:
    src: "{{ node_agent_topology }}"
    infiniband: false
  register: node_agent_own_topology
  when: node_agent_state == 'present' and node_agent_topology | default('', true) | length > 0
