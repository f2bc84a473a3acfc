---
- name: Check the names of the role's variables
  tags: [node_agent]
  decaf.gpu.variables:
    role: node_agent
  when: node_agent_state == 'present'

- name: Render the configuration
  ansible.builtin.import_tasks: render.yml

- name: Run the service
  ansible.builtin.import_tasks: service.yml

- name: Wait until the InfiniBand fabric is whole
  tags: [node_agent]
  decaf.gpu.infiniband_check:
    root: "{{ node_agent_root }}"
    running: >-
      {{ ansible_play_batch
         | zip(ansible_play_batch | map('extract', hostvars) | map(attribute='node_agent_node_name', default=''))
         | map('select') | map('list') | map('last') | list }}
    timeout: "{{ node_agent_ready_timeout }}"
  when: node_agent_state == 'present' and node_agent_shared_secret | length > 0
