---
- name: Check the names of the role's variables
  tags: [imex]
  decaf.gpu.variables:
    role: imex
  when: imex_state == 'present'

- name: Supply the files
  ansible.builtin.import_tasks: files.yml
  when: imex_state == 'present'

- name: Converge the agent, and wait until it is ready
  tags: [imex]
  decaf.gpu.agent_service:
    root: "{{ imex_root }}"
    settings:
      imex: "{{ imex_supplied.settings | default(none) }}"

- name: Remove the files
  ansible.builtin.import_tasks: files.yml
  when: imex_state == 'absent'
