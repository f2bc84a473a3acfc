---
- name: Run the lab, unless the hosts are the user's own
  ansible.builtin.command:
    argv:
      - "{{ ansible_playbook_python }}"
      - -m
      - decaf_lab
      - "{{ lab_action }}"
      - "{{ lookup('ansible.builtin.env', 'MOLECULE_SCENARIO_NAME') }}"
      - --hosts={{ groups.all | length }}
      - --kind={{ hostvars[groups.all[0]].lab_kind | default('container') }}
    chdir: "{{ playbook_dir }}/.."
  register: lab
  changed_when: lab.stdout == 'changed'
  when: not lookup('ansible.builtin.env', 'DECAF_INVENTORY')
