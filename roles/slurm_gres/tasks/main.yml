---
- name: Check the names of the role's variables
  tags: [slurm_gres]
  decaf.gpu.variables:
    role: slurm_gres
  when: slurm_gres_state == 'present'

- name: Ask the node for its GPUs
  tags: [slurm_gres]
  decaf.gpu.node_info:
    root: "{{ slurm_gres_root }}"
  register: slurm_gres_node
  when: slurm_gres_state == 'present'

- name: Expect GPUs, and a type that is one word
  tags: [slurm_gres]
  ansible.builtin.assert:
    that:
      - slurm_gres_node.gpus | length > 0 or ansible_check_mode
      - slurm_gres_type is match('[A-Za-z0-9_.-]*\\Z')
    fail_msg: The node must be up, as decaf.gpu.site leaves it, and slurm_gres_type a word such as h100
    quiet: true
  when: slurm_gres_state == 'present'

- name: Converge gres.conf and the health check
  tags: [slurm_gres]
  decaf.gpu.scheduler_part:
    root: "{{ slurm_gres_root }}"
    name: slurm
    state: "{{ slurm_gres_state }}"
    files: "{{ {slurm_gres_config_dir ~ '/gres.conf': lookup('ansible.builtin.template', 'gres.conf.j2')} }}"
    launchers: "{{ {slurm_gres_health_check: ['slurm-check', '--gpus=' ~ slurm_gres_gpus | length, '--table=' ~ slurm_gres_table]} }}"
    restart: "{{ slurm_gres_service }}"
  vars:
    slurm_gres_gpus: "{{ slurm_gres_node.gpus | default([]) }}"
