---
argument_specs:
  main:
    short_description: Give an installed Nomad client a GPU device plugin
    description: The playbook decaf.gpu.site applies this role. Its README has the details.
    options:
      nomad_gpu_state:
        description: "`absent` removes it. It is `present` by default."
        type: str
        choices: [present, absent]
      nomad_gpu_root:
        description: "The folder that holds the node. It follows `decaf_root`, and else is `/`."
        type: str
      nomad_gpu_plugin_dir:
        description: Nomad's `plugin_dir`.
        type: str
        default: /opt/nomad/data/plugins
      nomad_gpu_config_dir:
        description: The folder that Nomad reads its config from.
        type: str
        default: /etc/nomad.d
      nomad_gpu_service:
        description: Nomad's unit. Empty restarts nothing.
        type: str
        default: nomad
      nomad_gpu_enabled:
        description: The plugin's `enabled`.
        type: bool
        default: true
      nomad_gpu_ignored_gpu_ids:
        description: UUIDs to hide from Nomad.
        type: list
        elements: str
        default: []
      nomad_gpu_fingerprint_period:
        description: The least time between two updates of attributes.
        type: str
        default: 1m
      nomad_gpu_plugin:
        description: HashiCorp's `nomad-device-nvidia` on the controller, to use in place of Decaf's.
        type: str
        default: ""
