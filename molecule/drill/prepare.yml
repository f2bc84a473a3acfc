---
- name: Keep Prometheus's files out of the snapshot
  hosts: all
  gather_facts: false
  become: true
  tasks:
    - name: Stop the server that the package has started
      ansible.builtin.systemd_service:
        name: prometheus
        state: stopped

- name: Note how the hosts are
  ansible.builtin.import_playbook: ../shared/prepare.yml
