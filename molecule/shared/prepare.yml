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

    - name: Keep it on the controller
      ansible.builtin.copy:
        content: "{{ snapshot.stdout_lines | to_json }}"
        dest: "{{ lookup('ansible.builtin.env', 'MOLECULE_EPHEMERAL_DIRECTORY') }}/{{ inventory_hostname }}.json"
        mode: "0600"
      delegate_to: localhost
      become: false
