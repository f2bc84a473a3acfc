---
- name: Run the role on a host that has lost a GPU
  hosts: all
  gather_facts: false
  become: true
  tasks:
    - name: Lose GPU 2
      decaf.gpu.fault:
        name: fallen-off-bus
        gpu: 2

    - name: Run it
      ansible.builtin.include_role:
        name: gpu_check

    - name: Read what happened
      decaf.gpu.history_info:
      register: truth

    - name: Expect a reboot to have cured the fault
      ansible.builtin.assert:
        that: truth.faults | map(attribute='ended_by') == ['restart']
