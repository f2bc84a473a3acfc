---
- name: Heal GPUs
  hosts: "{{ lookup('decaf.gpu.play_hosts') }}"
  strategy: "{{ lookup('decaf.gpu.linear_strategy') }}"
  gather_facts: false
  become: true
  tasks:
    - name: Check the variables
      tags: [always]
      decaf.gpu.variables:
        playbook: heal
      run_once: true  # noqa: run-once[task]

    - name: Remove the overrides of decaf_gpu, or of the whole node
      decaf.gpu.reset:
        root: "{{ decaf_root | default('/') }}"
        gpu: "{{ decaf_gpu | default('all') }}"
        settings: "{{ decaf_heal_settings | default(false) }}"
