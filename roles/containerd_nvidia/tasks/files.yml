---
- name: Converge NVIDIA's container toolkit
  tags: [containerd_nvidia]
  decaf.gpu.toolkit:
    root: "{{ containerd_nvidia_root }}"
    state: "{{ containerd_nvidia_state }}"
    src: "{{ containerd_nvidia_toolkit }}"
    build: "{{ containerd_nvidia_build }}"
    flags:
      container-runtime-restart: "{{ containerd_nvidia_restart }}"
      container-runtime-config: "{{ containerd_nvidia_config }}"
      container-runtime-config-dir: "{{ containerd_nvidia_config_dir }}"
      container-runtime-systemd-unit: "{{ containerd_nvidia_unit }}"
      container-runtime-nri-socket: "{{ containerd_nvidia_nri_socket }}"
  register: containerd_nvidia_supplied
