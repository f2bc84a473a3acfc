---
# The role under test. Put your own in its place.
- name: Ask each GPU
  ansible.builtin.command: timeout 60 nvidia-smi
  register: gpu_check_asked
  changed_when: false
  failed_when: false

- name: Reboot if one does not answer
  ansible.builtin.reboot:
    test_command: nvidia-smi
  when: gpu_check_asked.rc != 0
