---
slurm_gres_state: "{{ decaf_part_state | default('present') }}"  # The playbook site sets that.
slurm_gres_root: "{{ decaf_root | default('/') }}"
slurm_gres_config_dir: /etc/slurm
slurm_gres_service: slurmd
slurm_gres_type: ""
slurm_gres_autodetect: false
slurm_gres_health_check: /usr/local/sbin/decaf-slurm-check
slurm_gres_table: ""
