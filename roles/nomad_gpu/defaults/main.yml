---
nomad_gpu_state: "{{ decaf_part_state | default('present') }}"  # The playbook site sets that.
nomad_gpu_root: "{{ decaf_root | default('/') }}"
nomad_gpu_plugin_dir: /opt/nomad/data/plugins
nomad_gpu_config_dir: /etc/nomad.d
nomad_gpu_service: nomad
nomad_gpu_enabled: true
nomad_gpu_ignored_gpu_ids: []
nomad_gpu_fingerprint_period: 1m
nomad_gpu_plugin: ""
