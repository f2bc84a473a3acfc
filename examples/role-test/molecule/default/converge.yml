---
- name: Run the role on healthy GPUs
  hosts: all
  gather_facts: false
  become: true
  tasks:
    - name: Run it
      ansible.builtin.include_role:
        name: gpu_check
