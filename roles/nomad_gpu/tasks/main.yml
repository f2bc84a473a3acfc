---
- name: Check the names of the role's variables
  tags: [nomad_gpu]
  decaf.gpu.variables:
    role: nomad_gpu
  when: nomad_gpu_state == 'present'

- name: Expect ids and a period that Nomad will take
  tags: [nomad_gpu]
  ansible.builtin.assert:
    that:
      - nomad_gpu_ignored_gpu_ids | reject('match', '[A-Za-z0-9/_.:-]+\\Z') | list == []
      - nomad_gpu_fingerprint_period is match('([0-9]+(ms|s|m|h))+\\Z')
    fail_msg: nomad_gpu_ignored_gpu_ids takes UUIDs, and nomad_gpu_fingerprint_period a duration such as 30s
    quiet: true

- name: Copy the site's own plugin
  tags: [nomad_gpu]
  ansible.builtin.copy:
    src: "{{ lookup('ansible.builtin.first_found', [nomad_gpu_plugin, nomad_gpu_plugin | realpath]) }}"
    dest: "{{ nomad_gpu_root | regex_replace('/$') }}/opt/decaf/nomad-device-nvidia"
    mode: "0755"
  register: nomad_gpu_copied
  when: nomad_gpu_plugin != '' and nomad_gpu_state == 'present'

- name: Converge the plugin and its config
  tags: [nomad_gpu]
  decaf.gpu.scheduler_part:
    root: "{{ nomad_gpu_root }}"
    name: nomad
    state: "{{ nomad_gpu_state }}"
    files: "{{ {nomad_gpu_config_dir ~ '/decaf-gpu.hcl': lookup('ansible.builtin.template', 'plugin.hcl.j2')} }}"
    launchers: "{{ {nomad_gpu_plugin_dir ~ '/nomad-device-nvidia': nomad_gpu_command} }}"
    restart: "{{ nomad_gpu_service }}"
  vars:
    nomad_gpu_command: "{{ [nomad_gpu_root | regex_replace('/$') ~ '/opt/decaf/nomad-device-nvidia'] if nomad_gpu_plugin else ['nomad'] }}"
