---
- name: Check the names of the role's variables
  tags: [containerd_nvidia]
  decaf.gpu.variables:
    role: containerd_nvidia
  when: containerd_nvidia_state == 'present'

- name: Supply the files
  ansible.builtin.import_tasks: files.yml
  when: containerd_nvidia_state == 'present'

- name: Converge the agent, and wait until it is ready
  tags: [containerd_nvidia]
  decaf.gpu.agent_service:
    root: "{{ containerd_nvidia_root }}"
    settings:
      containerd_nvidia: "{{ containerd_nvidia_supplied.settings | default(none) }}"

- name: Remove the files
  ansible.builtin.import_tasks: files.yml
  when: containerd_nvidia_state == 'absent'
