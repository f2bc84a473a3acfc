---
all:
  vars:
    lab_packages: [prometheus, prometheus-node-exporter]
    decaf_campaign: "{{ lookup('ansible.builtin.env', 'MOLECULE_SCENARIO_DIRECTORY') }}/files/drill.yml"
    decaf_scorecard: nvitop-exporter
    decaf_report_dir: "{{ lookup('ansible.builtin.env', 'MOLECULE_EPHEMERAL_DIRECTORY') }}"
    decaf_prometheus: http://127.0.0.1:{{ hostvars['gpu-1'].tunnel.stdout }}
    remediate_prometheus: "{{ decaf_prometheus }}"
  # Each host's Prometheus watches both hosts. The second lacks one rule.
  children:
    first:
      hosts:
        gpu-1: {node_agent_profile: a10g, node_agent_gpu_count: 11, deleted_rule: ""}
    second:
      hosts:
        gpu-2: {node_agent_gpu_count: 4, node_agent_ib_mode: sysfs, deleted_rule: GpuTooHot}
