---
- name: Stop the lab, unless the hosts are the user's own
  ansible.builtin.import_playbook: ../../playbooks/lab_destroy.yml
  vars:
    decaf_lab_name: "{{ lookup('ansible.builtin.env', 'MOLECULE_SCENARIO_NAME') }}"
  when: not lookup('ansible.builtin.env', 'DECAF_INVENTORY')
