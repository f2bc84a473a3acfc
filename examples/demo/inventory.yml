---
# Three nodes in folders on this machine: no root, no systemd and no SSH.
all:
  vars:
    ansible_connection: local
    ansible_become: false
    ansible_pipelining: true
    ansible_python_interpreter: "{{ ansible_playbook_python }}"
    demo_folder: "{{ lookup('ansible.builtin.env', 'DECAF_DEMO', default=undef()) }}"
    ansible_remote_tmp: "{{ demo_folder }}/tmp"
    decaf_root: "{{ demo_folder }}/{{ inventory_hostname }}"
    node_agent_feature_gates: {IMEXDownload: false}
    decaf_campaign:
      name: demo
      every_fault:
        only: [overheat, power-brake, pcie-degraded, double-bit-ecc, nvlink-down, reset-required]
        for: 5s
        every: 6s
    decaf_report_campaign: demo
    decaf_report_dir: "{{ inventory_dir | dirname | dirname }}/decaf-report"
    decaf_alerts: "{{ demo_folder }}/alerts.csv"
    decaf_scorecard: {deadline: 6s, gate: {min_detected: 50%, max_false_alarms: 0}}
  hosts:
    node-1:
      node_agent_profile: h100
      node_agent_gpu_count: 4
      decaf_faults:
        - {name: fallen-off-bus, gpu: 1}
    node-2:
      node_agent_profile: gb200
      decaf_faults:
        - {kind: metrics, gpu: 0, temperature: 91, clocks: 600, throttle: [thermal]}
        - {kind: failure, gpu: 2, mode: ecc_uncorrectable, xid: 48}
    node-3:
      node_agent_profile: t4
      node_agent_gpu_count: 2
