---
# For Molecule's `prepare` step. It takes the variables of `site`.
- name: Give the lab's hosts their GPUs
  ansible.builtin.import_playbook: site.yml
