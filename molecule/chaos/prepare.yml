---
- name: Give the hosts a kernel log that a monitor can read with no privileges
  hosts: all
  gather_facts: false
  become: true
  tasks:
    - name: Create it
      ansible.builtin.file:
        path: "{{ node_agent_kernel_log }}"
        state: touch
        mode: "0644"

- name: Take the snapshot
  ansible.builtin.import_playbook: ../shared/prepare.yml
