---
argument_specs:
  main:
    short_description: Report a node's GPU health as NodeD does
    description: The playbook decaf.gpu.site applies this role. Its README has the details.
    options:
      node_health_state:
        description: "`absent` removes it. It is `present` by default."
        type: str
        choices: [present, absent]
      node_health_root:
        description: "The folder that holds the node. It follows `decaf_root`, and else is `/`."
        type: str
      node_health_node_name:
        description: "The Node's name in the cluster. Empty takes the agent's."
        type: str
      node_health_kubeconfig:
        description: On the host. With it, the ConfigMap is written too.
        type: str
        default: ""
      node_health_report_interval:
        description: The least seconds between two reports, 1 to 300.
        type: int
        default: 5
      node_health_monitor_period:
        description: Seconds for which an Xid counts, 60 to 600.
        type: int
        default: 60
      node_health_log_level:
        description: From -1 for debug to 3 for critical.
        type: int
        default: 0
      node_health_log_file:
        description: It rotates at 20 MB.
        type: str
        default: /var/log/mindx-dl/noded/noded.log
      node_health_max_age:
        description: Days for which old logs are kept, 7 to 700.
        type: int
        default: 7
      node_health_max_backups:
        description: How many old logs are kept, 1 to 30.
        type: int
        default: 30
      node_health_table:
        description: A `NodeDConfiguration.json` on the controller, in place of the built-in one.
        type: str
        default: ""
