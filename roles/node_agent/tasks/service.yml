---
- name: Converge the agent, and wait until it is ready
  tags: [node_agent]
  decaf.gpu.agent_service:
    root: "{{ node_agent_root }}"
    state: "{{ node_agent_state }}"
    files:
      config.yaml: "{{ node_agent_rendered.profile | default(none) }}"
      topology.yaml: "{{ node_agent_own_topology.text | default(node_agent_placed.text) }}"
      staged-driver: "{{ node_agent_rendered.staged_driver | default(none) }}"
      ib-fabric.yaml: "{{ node_agent_placed.infiniband if node_agent_ib_on | bool else none }}"
    ib_secret: >-
      {{ (node_agent_ib_secret or lookup('ansible.builtin.password', node_agent_ib_secret_file, length=40))
         if node_agent_ib_on | bool and node_agent_ib_fabric | bool else '' }}
    # With those of the other roles that have run, so that the agent restarts once for them all.
    settings: >-
      {{ {'node_agent': node_agent_rendered.settings | default(none)}
         | combine(node_agent_other_settings | default({})) }}
    unit: "{{ lookup('ansible.builtin.template', 'node-agent.service.j2') }}"
    timeout: "{{ node_agent_ready_timeout }}"
