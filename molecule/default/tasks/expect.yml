---
- name: Wait until the client has seen what it should
  ansible.builtin.command: cat /run/decaf-watcher/seen.json
  changed_when: false
  register: seen
  retries: 20
  delay: 1
  until:
    - seen.rc == 0
    - (seen.stdout | from_json).lost == (lost if inventory_hostname in victims else [])
    - (seen.stdout | from_json).xids == (xids if inventory_hostname in victims else [])

- name: Expect it to be the client that was started first
  ansible.builtin.assert:
    that: (seen.stdout | from_json).pid == watcher_pid.stdout | int
    quiet: true
