---
decaf_lab_command: ["{{ ansible_playbook_python }}", "{{ playbook_dir }}/../bin/decaf-lab"]
decaf_lab_scratch: >-
  {{ lookup('ansible.builtin.env', 'MOLECULE_EPHEMERAL_DIRECTORY',
     default=undef('This playbook is for Molecule. Elsewhere, use the command decaf-lab.')) }}
decaf_lab_inventory: "{{ decaf_lab_scratch }}/inventory/decaf_lab.json"
# Each scenario of each project gets its own lab.
decaf_lab_own_name: >-
  {{ decaf_lab_name | default('m' ~ (lookup('ansible.builtin.env', 'MOLECULE_SCENARIO_DIRECTORY') | hash('sha1'))[:10]) }}
