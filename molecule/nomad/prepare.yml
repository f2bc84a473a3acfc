---
- name: Give the host its scheduler
  hosts: all
  gather_facts: false
  become: true
  tasks:
    - name: Install it
      ansible.builtin.import_tasks: ../shared/tasks/conda.yml
      vars:
        conda_folder: /var/cache/decaf-lab/conda-nomad
        conda_packages: [nomad=1.11.3]
        conda_programs: [nomad]

    - name: Start it
      ansible.builtin.import_tasks: ../shared/tasks/script.yml
      vars:
        verify_script: setup.sh

- name: Take the snapshot
  ansible.builtin.import_playbook: ../shared/prepare.yml
