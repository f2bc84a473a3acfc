---
# Give decaf_faults, a list as decaf.gpu.faults takes it. For one failure, decaf_gpu will do,
# with decaf_mode and decaf_xid. A host with neither is left alone.
- name: Inject faults
  hosts: "{{ decaf_hosts | default('all') }}"
  gather_facts: false
  become: true
  tasks:
    - name: Expect some host to have a fault
      ansible.builtin.fail:
        msg: Nothing to inject. Set decaf_faults, or try -e decaf_gpu=0 -e decaf_xid=79.
      run_once: true  # noqa: run-once[task]
      vars:
        everyone: "{{ ansible_play_hosts_all | map('extract', hostvars) }}"
      when:
        - decaf_faults is undefined and decaf_gpu is undefined
        - everyone | selectattr('decaf_faults', 'defined') | list | length == 0
        - everyone | selectattr('decaf_gpu', 'defined') | list | length == 0

    - name: Converge on the faults
      decaf.gpu.faults:
        root: "{{ decaf_root | default('/') }}"
        faults: "{{ decaf_faults | default([]) + ([one_failure] if decaf_gpu is defined else []) }}"
        exclusive: "{{ decaf_exclusive | default(false) }}"
      vars:
        one_failure:
          gpu: "{{ decaf_gpu | default(none) }}"
          mode: "{{ decaf_mode | default('lost') }}"
          xid: "{{ decaf_xid | default(0) }}"
      register: decaf_injected
      when: decaf_faults is defined or decaf_gpu is defined
