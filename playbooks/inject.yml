---
# Give decaf_faults, a list as decaf.gpu.faults takes it. For one, decaf_gpu will do, with the name
# decaf_fault, or with decaf_mode and decaf_xid. A host with none of these is left alone.
- name: Inject faults
  hosts: "{{ decaf_hosts | default('all') }}"
  gather_facts: false
  become: true
  tasks:
    - name: Check the variables
      decaf.gpu.variables:
        inject: true
      run_once: true  # noqa: run-once[task]

    - name: Converge on the faults
      decaf.gpu.faults:
        root: "{{ decaf_root | default('/') }}"
        faults: >-
          {{ dict(decaf_faults=decaf_faults | default(none), decaf_fault=decaf_fault | default(none),
                  decaf_gpu=decaf_gpu | default(none), decaf_mode=decaf_mode | default(none),
                  decaf_xid=decaf_xid | default(none)) | decaf.gpu.fault_list }}
        exclusive: "{{ decaf_exclusive | default(false) }}"
      register: decaf_injected
      when: decaf_faults is defined or decaf_gpu is defined or decaf_fault is defined
