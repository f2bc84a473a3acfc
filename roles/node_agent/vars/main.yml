---
node_agent_named_flags:
  health-addr: "{{ node_agent_health_addr }}"
  kernel-log: "{{ node_agent_kernel_log }}"
  log-level: "{{ node_agent_log_level }}"
  log-format: "{{ node_agent_log_format }}"
  feature-gates: "{{ node_agent_feature_gates }}"
  expose: "{{ node_agent_expose }}"
  disable: "{{ node_agent_disable }}"
  fabricmanager-init-delay: "{{ node_agent_fabricmanager_init_delay }}"
