---
- name: Converge the agent, and wait until it is ready
  tags: [node_agent]
  decaf.gpu.agent_service:
    root: "{{ node_agent_root }}"
    state: "{{ node_agent_state }}"
    files: "{{ node_agent_files }}"
    ib_secret: "{{ node_agent_shared_secret }}"
    # With those of the other roles that have run, so that the agent restarts once for them all.
    settings: >-
      {{ {'node_agent': node_agent_rendered.settings | default(none)}
         | combine(node_agent_other_settings | default({})) }}
    unit: "{{ node_agent_rendered.unit | default(omit) }}"
    timeout: "{{ node_agent_ready_timeout }}"
