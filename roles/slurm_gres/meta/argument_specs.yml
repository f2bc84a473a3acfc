---
argument_specs:
  main:
    short_description: Describe the GPUs to an installed Slurm, and drain the node when they fail
    description: The playbook decaf.gpu.site applies this role. Its README has the details.
    options:
      slurm_gres_state:
        description: "`absent` removes it. It is `present` by default."
        type: str
        choices: [present, absent]
      slurm_gres_root:
        description: "The folder that holds the node. It follows `decaf_root`, and else is `/`."
        type: str
      slurm_gres_config_dir:
        description: Where `gres.conf` goes.
        type: str
        default: /etc/slurm
      slurm_gres_service:
        description: slurmd's unit. Empty restarts nothing.
        type: str
        default: slurmd
      slurm_gres_type:
        description: The GPUs' `Type`, if `slurm.conf` gives one.
        type: str
        default: ""
      slurm_gres_autodetect:
        description: Write `AutoDetect=nvml`, which needs Slurm's NVML plugin, and not a line for each GPU.
        type: bool
        default: false
      slurm_gres_health_check:
        description: Where the program goes.
        type: str
        default: /usr/local/sbin/decaf-slurm-check
      slurm_gres_table:
        description: On the host, a table of fault levels such as that of role `node_health`.
        type: str
        default: ""
