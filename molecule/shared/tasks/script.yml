---
- name: Run {{ verify_script }}
  ansible.builtin.command:
    cmd: bash -E -c 'eval "$(cat)"'
    stdin: "{{ lookup('ansible.builtin.file', playbook_dir ~ '/../shared/files/await.sh', verify_script, wantlist=true) | join('\n') }}"
  changed_when: true
