---
- name: Uninstall
  ansible.builtin.import_playbook: ../../playbooks/uninstall.yml

- name: Expect the hosts to be as they were
  hosts: all
  gather_facts: false
  become: true
  tasks:
    - name: Take a snapshot
      ansible.builtin.script: snapshot.sh
      register: snapshot
      changed_when: false

    - name: Compare it with the first
      ansible.builtin.assert:
        that: snapshot.stdout_lines | select | list == before | select | list  # A terminal adds blank lines.
        fail_msg: "{{ snapshot.stdout_lines | symmetric_difference(before) }}"
        quiet: true
      vars:
        folder: "{{ lookup('ansible.builtin.env', 'MOLECULE_EPHEMERAL_DIRECTORY') }}"
        before: "{{ (lookup('ansible.builtin.file', folder ~ '/snapshots.json') | from_json)[inventory_hostname] }}"
