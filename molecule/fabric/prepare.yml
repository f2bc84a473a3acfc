---
- name: Make an IMEX archive
  hosts: localhost
  gather_facts: false
  tasks:
    - name: Pack it
      ansible.builtin.script: make-archive.sh {{ imex_archive | quote }}

- name: Take the snapshot
  ansible.builtin.import_playbook: ../shared/prepare.yml
