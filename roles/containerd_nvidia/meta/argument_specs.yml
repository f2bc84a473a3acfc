---
argument_specs:
  main:
    short_description: Make NVIDIA's runtime containerd's default handler
    description: The playbook decaf.gpu.site applies this role. Its README has the details.
    options:
      containerd_nvidia_state:
        description: "`absent` removes it."
        type: str
        choices: [present, absent]
        default: present
      containerd_nvidia_root:
        description: "The folder that holds the node. It follows `decaf_root`, and else is `/`."
        type: str
      containerd_nvidia_toolkit:
        description: "A folder on the controller with `nvidia-container-runtime`, `nvidia-ctk` and `nvidia-cdi-hook`."
        type: str
        default: ""
      containerd_nvidia_build:
        description: "Whether those may be built on the controller, with Go."
        type: bool
        default: true
      containerd_nvidia_restart:
        description: "`none` leaves restarting containerd to you."
        type: str
        default: systemd
      containerd_nvidia_config:
        description: "containerd's main config file."
        type: str
        default: /etc/containerd/config.toml
      containerd_nvidia_config_dir:
        description: "Where Decaf's file goes, under that file's folder."
        type: str
        default: /etc/containerd/conf.d
      containerd_nvidia_unit:
        description: "containerd's systemd unit."
        type: str
        default: containerd
      containerd_nvidia_nri_socket:
        description: "Turns NRI on, at this socket."
        type: str
        default: ""
