---
- name: Converge the agent, and wait until it is ready
  decaf.gpu.agent_service:
    root: "{{ node_agent_root }}"
    state: "{{ node_agent_state }}"
    files: "{{ node_agent_rendered.files | default(omit) }}"
    environment: "{{ node_agent_rendered.environment | default(omit) }}"
    unit: "{{ lookup('ansible.builtin.file', 'node-agent.service', rstrip=false) }}"
    timeout: "{{ node_agent_ready_timeout }}"
