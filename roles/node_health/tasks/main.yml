---
- name: Check the names of the role's variables
  tags: [node_health]
  decaf.gpu.variables:
    role: node_health
  when: node_health_state == 'present'

- name: Converge the reporter
  tags: [node_health]
  decaf.gpu.scheduler_part:
    root: "{{ node_health_root }}"
    name: node-health
    state: "{{ node_health_state }}"
    files:
      /etc/nvml-mock/NodeDConfiguration.json: >-
        {{ lookup('ansible.builtin.file', node_health_own_table if node_health_table else node_health_usual_table, rstrip=false) | string }}
    service:
      - noded
      - -nodeName={{ node_health_node_name }}
      - -kubeconfig={{ node_health_kubeconfig }}
      - -reportInterval={{ node_health_report_interval }}
      - -monitorPeriod={{ node_health_monitor_period }}
      - -logLevel={{ node_health_log_level }}
      - -logFile={{ node_health_log_file }}
      - -maxAge={{ node_health_max_age }}
      - -maxBackups={{ node_health_max_backups }}
      - -configFile=/etc/nvml-mock/NodeDConfiguration.json
  vars:
    node_health_own_table: "{{ lookup('ansible.builtin.first_found', [node_health_table, node_health_table | realpath]) }}"
    node_health_usual_table: "{{ role_path | realpath }}/../../schedulers/decaf_schedulers/health/NodeDConfiguration.json"
