---
node_health_state: "{{ decaf_part_state | default('present') }}"  # The playbook site sets that.
node_health_root: "{{ decaf_root | default('/') }}"
node_health_node_name: "{{ node_agent_node_name | default(inventory_hostname) }}"
node_health_kubeconfig: ""
node_health_report_interval: 5
node_health_monitor_period: 60
node_health_log_level: 0
node_health_log_file: /var/log/mindx-dl/noded/noded.log
node_health_max_age: 7
node_health_max_backups: 30
node_health_table: ""
