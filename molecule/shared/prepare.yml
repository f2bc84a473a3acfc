---
- name: Note how the hosts are before Decaf
  hosts: all
  gather_facts: false
  become: true
  tasks:
    - name: Take a snapshot
      ansible.builtin.script: snapshot.sh
      register: snapshot
      changed_when: false

    - name: Keep them all on the controller
      ansible.builtin.copy:
        content: "{{ dict(ansible_play_hosts | zip(snapshots)) | to_json }}"
        dest: "{{ lookup('ansible.builtin.env', 'MOLECULE_EPHEMERAL_DIRECTORY') }}/snapshots.json"
        mode: "0600"
      vars:
        snapshots: "{{ ansible_play_hosts | map('extract', hostvars, ['snapshot', 'stdout_lines']) }}"
      delegate_to: localhost
      become: false
      run_once: true  # noqa: run-once[task]
