---
node_agent_named_flags:
  health-addr: "{{ node_agent_health_addr }}"
  kernel-log: "{{ node_agent_kernel_log }}"
  log-level: "{{ node_agent_log_level }}"
  log-format: "{{ node_agent_log_format }}"
  feature-gates: "{{ node_agent_feature_gates }}"
