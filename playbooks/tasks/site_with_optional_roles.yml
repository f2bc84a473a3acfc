---
# The rest of playbook site, for a host on which the switch of an optional role is set.
- name: Check that the toolkit is available
  ansible.builtin.import_role:
    name: decaf.gpu.containerd_nvidia
    tasks_from: files
  check_mode: true
  when: decaf_containerd | default(false) | bool

- name: Check that the IMEX archive is available
  ansible.builtin.import_role:
    name: decaf.gpu.imex
    tasks_from: files
  check_mode: true
  when: decaf_imex | default(false) | bool

- name: Install the library and the commands
  ansible.builtin.import_role:
    name: decaf.gpu.nvml_mock
    tasks_from: install

- name: Supply the toolkit
  ansible.builtin.import_role:
    name: decaf.gpu.containerd_nvidia
    tasks_from: files
  when: decaf_containerd | default(false) | bool

- name: Supply the IMEX archive
  ansible.builtin.import_role:
    name: decaf.gpu.imex
    tasks_from: files
  when: decaf_imex | default(false) | bool

- name: Run the agent
  tags: [containerd_nvidia, imex]  # Their settings go to the agent.
  ansible.builtin.import_role:
    name: decaf.gpu.node_agent
    tasks_from: service
  vars:
    node_agent_other_settings: >-
      {{ {} | combine(
           {'containerd_nvidia': containerd_nvidia_supplied.settings | default(none)}
             if decaf_containerd is defined and containerd_nvidia_supplied is defined else {},
           {'imex': imex_supplied.settings | default(none)}
             if decaf_imex is defined and imex_supplied is defined else {}) }}

- name: Remove the toolkit, now that the agent has let go of it
  ansible.builtin.import_role:
    name: decaf.gpu.containerd_nvidia
    tasks_from: files
  vars:
    containerd_nvidia_state: absent
  when: not decaf_containerd | default(true) | bool

- name: Remove the IMEX archive
  ansible.builtin.import_role:
    name: decaf.gpu.imex
    tasks_from: files
  vars:
    imex_state: absent
  when: not decaf_imex | default(true) | bool

- name: Apply the schedulers' roles
  tags: [always]  # Their tasks have tags of their own.
  ansible.builtin.include_role:
    name: decaf.gpu.{{ decaf_part.0 }}
  loop: "{{ decaf_parts | rejectattr('1', 'none') | list }}"
  loop_control:
    loop_var: decaf_part
  vars:
    decaf_parts:
      - [nomad_gpu, "{{ decaf_nomad | default(none) }}"]
      - [hami_mock, "{{ decaf_hami | default(none) }}"]
      - [node_health, "{{ decaf_node_health | default(none) }}"]
      - [slurm_gres, "{{ decaf_slurm | default(none) }}"]
    decaf_part_state: "{{ 'present' if decaf_part.1 | bool else 'absent' }}"
