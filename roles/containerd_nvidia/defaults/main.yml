---
containerd_nvidia_state: present
containerd_nvidia_root: "{{ decaf_root | default('/') }}"
containerd_nvidia_toolkit: ""
containerd_nvidia_build: true
containerd_nvidia_restart: systemd
containerd_nvidia_config: /etc/containerd/config.toml
containerd_nvidia_config_dir: /etc/containerd/conf.d
containerd_nvidia_unit: containerd
containerd_nvidia_nri_socket: ""
