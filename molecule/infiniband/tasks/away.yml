---
- name: Stop or start the third host's agent
  ansible.builtin.systemd_service:
    name: node-agent
    state: "{{ item.state }}"
  when: inventory_hostname == 'gpu-3'

- name: Look from the first
  ansible.builtin.script: look.sh {{ item.adapters }} {{ second }} up {{ third }} {{ item.port }}
  changed_when: false
  when: inventory_hostname == 'gpu-1'
