---
- name: Check the names of the role's variables
  tags: [nvml_mock]
  decaf.gpu.variables:
    role: nvml_mock
  when: nvml_mock_state == 'present'

- name: Check the host
  ansible.builtin.import_tasks: preflight.yml

- name: Install or remove the programs
  ansible.builtin.import_tasks: install.yml
