---
- name: Expect every GPU to be in the host's clique
  ansible.builtin.command: nvidia-smi --query-gpu=fabric.state,fabric.clusterUuid,fabric.cliqueId --format=csv,noheader
  changed_when: false
  register: shown
  failed_when: shown.stdout_lines != ['Completed, ' ~ node_agent_domain_uuid ~ ', ' ~ clique] * 4

- name: Read the agent's status
  ansible.builtin.slurp:
    src: /run/nvml-mock/status.json
  register: status
